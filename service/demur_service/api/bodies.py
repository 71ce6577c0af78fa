"""Reading a request's body, and noticing afterwards that its caller has left."""

import asyncio
import contextlib
import tempfile
from collections.abc import Iterator

from starlette.requests import ClientDisconnect
from starlette.types import Message, Receive

_LARGEST_IN_MEMORY = 8 * 2**20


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
    message = await receive()
    if not message.get("more_body"):
        return _chunk_of(message)
    # A chunked body may yet turn out too large, and should have cost no memory by then.
    with tempfile.SpooledTemporaryFile(_LARGEST_IN_MEMORY) as body:
        body.write(_chunk_of(message))
        while message.get("more_body"):
            body.write(_chunk_of(message := await receive()))
        body.seek(0)
        return body.read()


def _chunk_of(message: Message) -> bytes:
    if message["type"] == "http.disconnect":
        raise ClientDisconnect
    chunk: bytes = message.get("body", b"")
    return chunk
