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
    """A transport that holds back a reply's head until its body comes, to save a packet."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport, self._held = transport, b""

    def __getattr__(self, name: str) -> object:
        return getattr(self._transport, name)

    def write(self, data: bytes) -> None:
        if not self._held and data.startswith(b"HTTP/1.1 200"):
            self._held = data
        else:
            self._transport.write(self._held + data)
            self._held = b""

    def flush(self) -> None:
        if self._held:
            self.write(b"")

    def close(self) -> None:
        self.flush()
        self._transport.close()


class PacedConnection(HttpToolsProtocol):
    _sending_since: float | None = None
    _answered_at = math.inf
    _received = 0
    _last_whole: object = None  # While no later request has its cycle, a head is being read.

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        self._holding = _HeadWithBody(transport)
        super().connection_made(cast(asyncio.Transport, self._holding))
        self._sending_since = time.monotonic()

    def data_received(self, data: bytes) -> None:
        self._received += len(data)
        if self._sending_since is None:
            self._sending_since = time.monotonic()
        super().data_received(data)
        if self._received > MAX_HEAD_BYTES and self.cycle is self._last_whole:
            self.send_400_response(f"The headers are limited to {MAX_HEAD_BYTES:,} bytes.")

    def on_message_complete(self) -> None:
        self._sending_since, self._received, self._last_whole = None, 0, self.cycle
        super().on_message_complete()

    def on_response_complete(self) -> None:
        """uvicorn would set a timer after every reply. One sweep a second does for them all."""
        self._answered_at = time.monotonic()
        self._holding.flush()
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
