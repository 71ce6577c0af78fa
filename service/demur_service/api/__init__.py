"""The HTTP API: each module holds the routes of one resource."""
