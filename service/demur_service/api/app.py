"""The ASGI application: predictions go to their bare route, and all else to FastAPI."""

import re
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request, Response
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Receive, Scope, Send

from demur_service import console
from demur_service.api import cases, decisions, health, models, tokens, webhooks
from demur_service.api.access import ANYONE
from demur_service.api.bodies import limited
from demur_service.api.openapi import document
from demur_service.api.predict import PredictRoute
from demur_service.api.problems import FORESEEN, problem_response
from demur_service.monitoring import routes as monitoring
from demur_service.predicting import Predictor
from demur_service.service import Service

_MAX_JSON_BODY = 2**20
_PREDICT = re.compile(r"/v1/models/([^/]+)/predict")


def create_app(service: Service, predictor: Predictor) -> ASGIApp:
    predict = PredictRoute(predictor, service.settings.max_body)
    api = _api(service, predictor)

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["method"] == "POST" and (route := _PREDICT.fullmatch(scope["path"])):
            await predict(route[1], scope, receive, send)
        else:
            # Curl calls its JSON a form. Forgeries are stopped in `access`, not by their type.
            MutableHeaders(scope=scope)["content-type"] = "application/json"
            await api(scope, limited(receive, dict(scope["headers"]), _MAX_JSON_BODY), send)

    return app


def _api(service: Service, predictor: Predictor) -> FastAPI:
    api = FastAPI(
        title="Demur",
        version=version("demur"),
        openapi_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    api.state.service, api.state.predictor = service, predictor
    for routes in (cases, decisions, health, monitoring, models, tokens, webhooks, console):
        api.include_router(routes.router)

    @api.get("/openapi.json", dependencies=[ANYONE], include_in_schema=False)
    async def openapi() -> dict[str, Any]:
        return document(api)

    async def respond(_: Request, error: Exception) -> Response:
        return problem_response(error)

    for error_type in (*FORESEEN, Exception):
        api.add_exception_handler(error_type, respond)
    return api
