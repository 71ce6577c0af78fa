"""Reading a request's body, and refusing it as soon as it is past its limit."""

from collections.abc import Mapping

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import Message, Receive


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


async def read_body(receive: Receive) -> bytes:
    chunks = []
    while True:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        chunks.append(message.get("body", b""))
        if not message.get("more_body"):
            return b"".join(chunks)
