"""The routes that predict are bare ASGI: a framework would cost more than a small model."""

import re
import time
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from starlette.requests import ClientDisconnect
from starlette.responses import Response

from demur_service.api.bodies import read_body, until_caller_leaves
from demur_service.api.exchange import Exchange, Reply
from demur_service.monitoring.counters import time_prediction
from demur_service.predicting import Predictor
from demur_service.protocols.admitted import Admitted
from demur_service.roles import bearer
from demur_service.service import Service

# Behind a shorter backlog, watching for a hang-up would cost more than it saves.
_LONG_SECONDS = 0.05


class BareRoute(NamedTuple):
    methods: tuple[str, ...]
    path: re.Pattern[str]
    """Its groups are the model and, if it has a second, the version."""
    answer: Callable[[Admitted, Exchange], Awaitable[Reply]]
    refuse: Callable[[Exception], Response]
    takes_many: bool = False


class BareServer:
    def __init__(self, service: Service, predictor: Predictor) -> None:
        self._registry = service.registry
        self._predictor = predictor

    async def serve(self, route: BareRoute, path: re.Match[str], exchange: Exchange) -> None:
        model, headers = path[1], exchange.headers
        secret = bearer(headers.get(b"authorization", b"").decode("latin-1"))
        key = headers.get(b"idempotency-key", b"").decode("latin-1") or None
        try:
            admitted = await Admitted.of(self._predictor, secret, model, key)
            exchange.body = await read_body(exchange.receive)
            if path.lastindex == 2:
                await admitted.insist_on(path[2], self._registry)
            if route.takes_many or self._predictor.backlog_seconds(model) > _LONG_SECONDS:
                with until_caller_leaves(exchange.receive):
                    reply = await route.answer(admitted, exchange)
            else:
                reply = await route.answer(admitted, exchange)
        except ClientDisconnect:
            return
        except Exception as error:
            await route.refuse(error)(exchange.scope, exchange.receive, exchange.send)
            return
        await exchange.reply(reply)
        time_prediction(model, time.perf_counter() - exchange.started)
