"""Serves the console's files, which hold no data and so need no token."""

from pathlib import Path

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse
from fastapi.staticfiles import StaticFiles

_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self' blob:",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    # With no policy allowed, the browser refuses every way of turning a string into markup.
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
)
_HEADERS = {
    "content-security-policy": "; ".join(_POLICY),
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    # Revalidated on each load, so that an upgrade never mixes old and new modules.
    "cache-control": "no-cache",
}
_FILES = StaticFiles(directory=Path(__file__).with_name("static"))

router = APIRouter(include_in_schema=False)


@router.get("/")
@router.get("/console")
async def find_console() -> Response:
    # Relative, like every address in the console, so that a proxy may add a prefix.
    return RedirectResponse("console/")


@router.get("/console/{path:path}")
async def read_file(request: Request, path: str) -> Response:
    response = await _FILES.get_response(path or "index.html", request.scope)
    response.headers.update(_HEADERS)
    return response
