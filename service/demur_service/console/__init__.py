"""The pages for reviewers and operators. They are static files that talk to the HTTP API."""

from demur_service.console.routes import router

__all__ = ["router"]
