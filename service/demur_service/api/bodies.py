"""Reading a request's body, and refusing it as soon as it is past its limit."""

import asyncio
import contextlib
import tempfile
from collections.abc import Iterator, Mapping

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import Message, Receive

_LARGEST_IN_MEMORY = 8 * 2**20


def limited(receive: Receive, headers: Mapping[bytes, bytes], limit: int) -> Receive:
    declared = int(headers.get(b"content-length", 0))
    received = 0

    async def receive_within_limit() -> Message:
        nonlocal received
        if declared <= limit:
            message = await receive()
            received += len(message.get("body", b""))
            if received <= limit:
                return message
        # The one error that FastAPI lets through while it reads a body.
        raise HTTPException(413, f"The body is larger than the limit of {limit:,} bytes.")

    return receive_within_limit


@contextlib.contextmanager
def until_caller_leaves(receive: Receive) -> Iterator[None]:
    """Once a body is read: cancel the block, and raise ClientDisconnect, if the caller hangs up."""
    request = asyncio.current_task()
    assert request

    async def watch() -> None:
        await receive()
        request.cancel()

    watcher = asyncio.create_task(watch())
    try:
        yield
    except asyncio.CancelledError:
        if not watcher.done():
            raise
        request.uncancel()
        raise ClientDisconnect from None
    finally:
        watcher.cancel()


async def read_body(receive: Receive) -> bytes:
    chunk, more = await _next_chunk(receive)
    if not more:
        return chunk
    # A chunked body may yet turn out too large, and should have cost no memory by then.
    with tempfile.SpooledTemporaryFile(_LARGEST_IN_MEMORY) as body:
        body.write(chunk)
        while more:
            chunk, more = await _next_chunk(receive)
            body.write(chunk)
        body.seek(0)
        return body.read()


async def _next_chunk(receive: Receive) -> tuple[bytes, bool]:
    message = await receive()
    if message["type"] == "http.disconnect":
        raise ClientDisconnect
    return message.get("body", b""), message.get("more_body", False)
