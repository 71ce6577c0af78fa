"""POST /v1/models/{name}/predict, as bare ASGI: a framework would cost more than a small model."""

import time
from typing import Any
from urllib.parse import parse_qsl

import msgspec
from starlette.datastructures import UploadFile
from starlette.requests import ClientDisconnect, Request
from starlette.types import Message, Receive, Scope, Send

from demur_service.api.bodies import limited, read_body
from demur_service.api.problems import problem_response
from demur_service.errors import InvalidRequestError
from demur_service.monitoring.counters import time_prediction
from demur_service.predicting import Predictor
from demur_service.roles import bearer
from demur_service.schemas import ItemKind
from demur_service.submissions import Submission, from_json

_JSON = (b"content-type", b"application/json")
_encode = msgspec.json.Encoder().encode


class PredictRoute:
    def __init__(self, predictor: Predictor, max_body: int) -> None:
        self._predictor = predictor
        self._max_body = max_body

    async def __call__(self, model: str, scope: Scope, receive: Receive, send: Send) -> None:
        started = time.perf_counter()
        try:
            reply = _encode(await self._predict(model, scope, receive))
        except ClientDisconnect:
            return None
        except Exception as error:
            await problem_response(error)(scope, receive, send)
            return
        headers = [_JSON, (b"content-length", b"%d" % len(reply))]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": reply})
        time_prediction(model, time.perf_counter() - started)

    async def _predict(self, model: str, scope: Scope, receive: Receive) -> dict[str, Any]:
        headers: dict[bytes, bytes] = dict(scope["headers"])
        secret = bearer(headers.get(b"authorization", b"").decode("latin-1"))
        caller, deployment = await self._predictor.admit(secret, model)
        body = await read_body(limited(receive, headers, self._max_body))

        kind = deployment.live.bundle.manifest.preprocessing.kind
        content_type = headers.get(b"content-type", b"").lower()
        if content_type.startswith(b"multipart/form-data"):
            submission = await _from_form(kind, scope, body)
        else:
            submission = _from_body(kind, content_type, body)
        if query := scope["query_string"]:
            submission.attach_fields(dict(parse_qsl(query.decode("latin-1"))))
        submission.caller = caller.id
        if key := headers.get(b"idempotency-key"):
            submission.idempotency_key = key.decode("latin-1")
        return await self._predictor.predict(secret, deployment, submission)


def _from_body(kind: ItemKind, content_type: bytes, body: bytes) -> Submission:
    """The model's kind says how to read a body, since curl calls every body a form."""
    if kind == "image":
        if body.startswith(b"{"):
            raise InvalidRequestError("This model takes an image file's bytes, and got JSON.")
        return Submission(body)
    # A browser's fetch() calls its JSON plain text.
    if kind == "text" and content_type.startswith(b"text/plain") and not body.startswith(b"{"):
        try:
            return Submission(body.decode("utf-8-sig"))
        except UnicodeDecodeError as error:
            raise InvalidRequestError(f"The text is not UTF-8: {error}") from None
    return from_json(kind, body)


async def _from_form(kind: ItemKind, scope: Scope, body: bytes) -> Submission:
    async def replay() -> Message:
        return {"type": "http.request", "body": body}

    # Given "app", Starlette reports a malformed form as a 400.
    async with Request({**scope, "app": None}, replay).form(max_fields=8, max_files=8) as form:
        files = [value for _, value in form.multi_items() if isinstance(value, UploadFile)]
        if len(files) != 1:
            raise InvalidRequestError(f"The form must hold one file, and holds {len(files)}.")
        content_type = (files[0].content_type or "").encode()
        submission = _from_body(kind, content_type, await files[0].read())
        submission.attach_fields({name: v for name, v in form.items() if isinstance(v, str)})
    return submission
