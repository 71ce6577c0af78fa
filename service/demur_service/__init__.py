"""The Demur service and its client."""
