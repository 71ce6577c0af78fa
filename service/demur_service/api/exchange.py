"""One request and its reply: it has an id, may be logged, and its body is held to the limits."""

import itertools
import logging
import re
import secrets
import time
from collections.abc import Sequence

import msgspec
from starlette.exceptions import HTTPException
from starlette.types import Message, Receive, Scope, Send

from demur_service.logs import request_id

log = logging.getLogger(__name__)

# Bodies of the requests that one worker has not answered yet, counted in largest bodies.
BODIES_IN_MEMORY = 4

_REQUEST_ID = b"x-request-id"
_SANE_ID = re.compile(rb"[\w.:-]{1,100}")
_SMALL_BODY = 16 * 1024


class Reply(msgspec.Struct):
    body: bytes
    status: int = 200
    headers: Sequence[tuple[bytes, bytes]] = ((b"content-type", b"application/json"),)


class Commons:
    """What the exchanges of one worker share."""

    def __init__(self, max_body: int, *, log_all: bool) -> None:
        self.least_logged_status = 0 if log_all else 400
        self.bytes_free = BODIES_IN_MEMORY * max_body
        prefix = secrets.token_hex(5).encode()
        self.ids = (b"%s-%x" % (prefix, number) for number in itertools.count())


class Exchange:
    """`receive` and `send` are ASGI's. `close` gives its body's room back."""

    def __init__(
        self, scope: Scope, receive: Receive, send: Send, max_body: int, commons: Commons
    ) -> None:
        self.scope, self.max_body, self.started = scope, max_body, time.perf_counter()
        self.headers: dict[bytes, bytes] = dict(scope["headers"])
        self.body = b""  # Once a route has read it.
        self._receive, self._send, self._commons, self._held = receive, send, commons, 0
        given = self.headers.get(_REQUEST_ID)
        self._id = given if given and _SANE_ID.fullmatch(given) else next(commons.ids)
        request_id.set(self._id.decode())

    @property
    def content_type(self) -> bytes:
        return self.headers.get(b"content-type", b"").lower()

    async def receive(self) -> Message:
        """Raises HTTPException, the one error that FastAPI lets through while it reads a body."""
        if int(self.headers.get(b"content-length", 0)) <= self.max_body:
            message = await self._receive()
            size = len(message.get("body", b""))
            self._held += size
            self._commons.bytes_free -= size
            # A small body may be a verdict, and those must get through.
            if size and self._commons.bytes_free < 0 and self._held > _SMALL_BODY:
                raise HTTPException(503, "Too many large items at once.", {"retry-after": "1"})
            if self._held <= self.max_body:
                return message
        raise HTTPException(413, f"The body is larger than the limit of {self.max_body:,} bytes.")

    async def send(self, message: Message) -> None:
        if "status" in message:
            message = self._head(message["status"], *message["headers"])
        await self._send(message)

    async def reply(self, reply: Reply) -> None:
        length = (b"content-length", b"%d" % len(reply.body))
        await self._send(self._head(reply.status, *reply.headers, length))
        await self._send({"type": "http.response.body", "body": reply.body})

    def close(self) -> None:
        self._commons.bytes_free += self._held

    def _head(self, status: int, *headers: tuple[bytes, bytes]) -> Message:
        if status >= self._commons.least_logged_status:
            self._log(status)
        sent = (*headers, (_REQUEST_ID, self._id))
        return {"type": "http.response.start", "status": status, "headers": sent}

    def _log(self, status: int) -> None:
        # The path as it was sent, which cannot hold a line break; the query may hold a reference.
        method, path = self.scope["method"], self.scope["raw_path"][:200].decode("latin-1")
        seconds = round(time.perf_counter() - self.started, 4)
        fields = {"method": method, "path": path, "status": status, "seconds": seconds}
        log.info("%s %s %d", method, path, status, extra={"fields": fields})
