"""The OpenAPI document: what FastAPI derives, with the bare routes and our errors added."""

from typing import Any

import msgspec
from fastapi import FastAPI

from demur_service.api.problems import MEDIA_TYPE
from demur_service.schemas import Problem
from demur_service.submissions import TextBody, ValuesBody

_SCHEMAS = "#/components/schemas/"
_FILE = {"type": "string", "format": "binary"}
_EXTRAS = {
    "reference": {"type": "string", "maxLength": 200},
    "metadata": {"type": "string", "description": "A JSON object."},
    "priority": {"type": "integer", "minimum": -100, "maximum": 100},
}


def document(app: FastAPI) -> dict[str, Any]:
    whole = app.openapi()
    bodies, schemas = msgspec.json.schema_components(
        [TextBody, ValuesBody], ref_template=_SCHEMAS + "{name}"
    )
    whole["components"]["schemas"].update(schemas, Problem=Problem.model_json_schema())
    whole["paths"]["/v1/models/{name}/predict"] = {"post": _predict(list(bodies))}
    problem = {MEDIA_TYPE: {"schema": {"$ref": _SCHEMAS + "Problem"}}}
    for operations in whole["paths"].values():
        for operation in operations.values():
            operation["responses"].pop("422", None)
            operation["responses"]["default"] = {"description": "An error.", "content": problem}
    return whole


def _predict(json_bodies: list[dict[str, Any]]) -> dict[str, Any]:
    form = {"type": "object", "properties": {"file": _FILE, **_EXTRAS}, "required": ["file"]}
    decision = {"application/json": {"schema": {"$ref": _SCHEMAS + "Decision"}}}
    return {
        "tags": ["decisions"],
        "summary": "Predict",
        "operationId": "predict",
        "security": [{"HTTPBearer": []}],
        "parameters": [
            {"name": "name", "in": "path", "required": True, "schema": {"type": "string"}},
            {"name": "Idempotency-Key", "in": "header", "schema": {"type": "string"}},
            *({"name": name, "in": "query", "schema": schema} for name, schema in _EXTRAS.items()),
        ],
        "requestBody": {
            "required": True,
            "content": {
                "application/octet-stream": {"schema": _FILE},
                "multipart/form-data": {"schema": form},
                "application/json": {"schema": {"oneOf": json_bodies}},
            },
        },
        "responses": {"200": {"description": "The stored decision.", "content": decision}},
    }
