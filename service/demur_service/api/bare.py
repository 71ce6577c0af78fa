"""The routes that predict are bare ASGI: a framework would cost more than a small model."""

import re
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple

from starlette.requests import ClientDisconnect
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from demur_service.api.bodies import limited, read_body, until_caller_leaves
from demur_service.monitoring.counters import time_prediction
from demur_service.predicting import Predictor
from demur_service.protocols.admitted import Admitted
from demur_service.roles import bearer
from demur_service.service import Service

# Behind a shorter backlog, watching for a hang-up would cost more than it saves.
_LONG_SECONDS = 0.05
_JSON = ((b"content-type", b"application/json"),)


class Received(NamedTuple):
    scope: Scope
    headers: dict[bytes, bytes]
    body: bytes
    max_body: int

    @property
    def content_type(self) -> bytes:
        return self.headers.get(b"content-type", b"").lower()


class Reply(NamedTuple):
    body: bytes
    status: int = 200
    headers: Sequence[tuple[bytes, bytes]] = _JSON


class BareRoute(NamedTuple):
    methods: tuple[str, ...]
    path: re.Pattern[str]
    """Its groups are the model and, if it has a second, the version."""
    answer: Callable[[Admitted, Received], Awaitable[Reply]]
    refuse: Callable[[Exception], Response]
    takes_many: bool = False


class BareServer:
    def __init__(self, service: Service, predictor: Predictor) -> None:
        self._registry = service.registry
        self._max_body = service.settings.max_body
        self._predictor = predictor

    async def serve(
        self, route: BareRoute, path: re.Match[str], scope: Scope, receive: Receive, send: Send
    ) -> None:
        started = time.perf_counter()
        headers: dict[bytes, bytes] = dict(scope["headers"])
        secret = bearer(headers.get(b"authorization", b"").decode("latin-1"))
        key = headers.get(b"idempotency-key", b"").decode("latin-1") or None
        try:
            admitted = await Admitted.of(self._predictor, secret, path[1], key)
            body = await read_body(limited(receive, headers, self._max_body))
            if path.lastindex == 2:
                await admitted.insist_on(path[2], self._registry)
            received = Received(scope, headers, body, self._max_body)
            if route.takes_many or self._predictor.backlog_seconds(path[1]) > _LONG_SECONDS:
                with until_caller_leaves(receive):
                    reply = await route.answer(admitted, received)
            else:
                reply = await route.answer(admitted, received)
        except ClientDisconnect:
            return
        except Exception as error:
            await route.refuse(error)(scope, receive, send)
            return
        sent = [*reply.headers, (b"content-length", b"%d" % len(reply.body))]
        await send({"type": "http.response.start", "status": reply.status, "headers": sent})
        await send({"type": "http.response.body", "body": reply.body})
        time_prediction(path[1], time.perf_counter() - started)
