"""What every request passes: it gets an id, may be logged, and shares a budget for large bodies."""

import itertools
import logging
import re
import secrets
import time

from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from demur_service.logs import request_id

log = logging.getLogger(__name__)

# Bodies of the requests that one worker has not answered yet, counted in largest bodies.
BODIES_IN_MEMORY = 4

_REQUEST_ID = b"x-request-id"
_SANE_ID = re.compile(rb"[\w.:-]{1,100}")
_SMALL_BODY = 16 * 1024


class Gateway:
    def __init__(self, app: ASGIApp, max_body: int, *, log_all: bool) -> None:
        self._app = app
        self._least_logged_status = 0 if log_all else 400
        self._bytes_free = BODIES_IN_MEMORY * max_body
        prefix = secrets.token_hex(5).encode()
        self._ids = (b"%s-%x" % (prefix, number) for number in itertools.count())

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started, held = time.perf_counter(), 0
        given = dict(scope["headers"]).get(_REQUEST_ID)
        its_id = given if given and _SANE_ID.fullmatch(given) else next(self._ids)
        request_id.set(its_id.decode())

        async def receive_within_budget() -> Message:
            nonlocal held
            message = await receive()
            size = len(message.get("body", b""))
            held += size
            self._bytes_free -= size
            # A small body may be a verdict, and those must get through.
            if self._bytes_free < 0 and held > _SMALL_BODY:
                raise HTTPException(503, "Too many large items at once.", {"retry-after": "1"})
            return message

        async def send_with_id(message: Message) -> None:
            if "status" in message:
                message["headers"] = [*message["headers"], (_REQUEST_ID, its_id)]
                if message["status"] >= self._least_logged_status:
                    _log(scope, message["status"], time.perf_counter() - started)
            await send(message)

        try:
            await self._app(scope, receive_within_budget, send_with_id)
        finally:
            self._bytes_free += held


def _log(scope: Scope, status: int, seconds: float) -> None:
    # The path as it was sent, which cannot hold a line break; the query may hold a reference.
    method, path = scope["method"], scope["raw_path"][:200].decode("latin-1")
    fields = {"method": method, "path": path, "status": status, "seconds": round(seconds, 4)}
    log.info("%s %s %d", method, path, status, extra={"fields": fields})
