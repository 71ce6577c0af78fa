"""What we add to uvicorn's connections: limits on head size and time, and one write a reply."""

import asyncio
import math
import time
from collections.abc import Iterable
from typing import cast

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

MAX_HEAD_BYTES = 64 * 1024
SLOWEST_BYTES_A_SECOND = 10_000
# Longer than common clients and proxies keep theirs, so none reuses a connection as it closes.
IDLE_SECONDS = 75


class _HeadWithBody:
    """Holds back a reply's head until its body comes, to save a system call and a packet."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._write = transport.write
        self.close, self.is_closing = transport.close, transport.is_closing
        self._head: bytes | None = None

    def write(self, data: bytes) -> None:
        if self._head is None and data.startswith(b"HTTP/1.1 200"):
            self._head = data
        else:
            self._write(self._head + data if self._head else data)
            self._head = self._head and b""


class PacedConnection(HttpToolsProtocol):
    _sending_since: float | None = None
    _answered_at = math.inf
    _received = 0
    _in_head = True

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._sending_since = time.monotonic()

    def data_received(self, data: bytes) -> None:
        self._received += len(data)
        if self._sending_since is None:
            self._sending_since = time.monotonic()
        super().data_received(data)
        if self._in_head and self._received > MAX_HEAD_BYTES:
            self.send_400_response(f"The headers are limited to {MAX_HEAD_BYTES:,} bytes.")

    def on_headers_complete(self) -> None:
        self._in_head = False
        super().on_headers_complete()
        if self.scope["method"] == "POST":
            self.cycle.transport = cast(asyncio.Transport, _HeadWithBody(self.transport))

    def on_message_complete(self) -> None:
        self._sending_since, self._received, self._in_head = None, 0, True
        super().on_message_complete()

    def on_response_complete(self) -> None:
        """uvicorn would set a timer after every reply. One sweep a second does for them all."""
        self._answered_at = time.monotonic()
        if self.pipeline or self.flow.read_paused:
            super().on_response_complete()

    def has_overstayed(self, now: float, grace_seconds: float) -> bool:
        if self._sending_since is None:
            is_answered = self.cycle is not None and self.cycle.response_complete
            return is_answered and now - self._answered_at > IDLE_SECONDS
        return now - self._sending_since > grace_seconds + self._received / SLOWEST_BYTES_A_SECOND


def drop_slow_and_idle(connections: Iterable[object], grace_seconds: float) -> None:
    now = time.monotonic()
    for each in list(connections):
        if isinstance(each, PacedConnection) and each.has_overstayed(now, grace_seconds):
            each.transport.close()
