"""The OpenAPI document, made from the routes themselves."""

import inspect
from functools import cache
from typing import Any

from pydantic.json_schema import models_json_schema

from perdure import __version__
from perdure.core.discovery import instances
from perdure.service.routing import Caller, Route, route

_TEXT = {"type": "string"}
_PROBLEM = {"type": "object", "properties": {"code": _TEXT, "message": _TEXT}}
_ERROR = {"application/json": {"schema": {"type": "object", "properties": {"error": _PROBLEM}}}}


@route("GET", "/v1/openapi.json")
async def describe(caller: Caller) -> dict[str, Any]:
    """This document."""
    return _document()


@cache
def _document() -> dict[str, Any]:
    routes = sorted(instances("perdure.service", Route), key=lambda each: each.path)
    references, found = models_json_schema(
        [(each.arguments, "validation") for each in routes], ref_template="#/components/schemas/{model}"
    )
    schemas = found["$defs"]
    paths: dict[str, dict[str, Any]] = {}
    for each in routes:
        arguments = schemas.pop(references[each.arguments, "validation"]["$ref"].rpartition("/")[2])
        paths.setdefault(each.path.replace(":path}", "}"), {})[each.method.lower()] = _operation(each, arguments)
    return {
        "openapi": "3.1.0",
        "info": {"title": "Perdure", "version": __version__},
        "paths": paths,
        "components": {"schemas": schemas, "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
        "security": [{"token": []}],
    }


def _operation(declared: Route, arguments: dict[str, Any]) -> dict[str, Any]:
    body = arguments["properties"].pop("body", None)
    parameters = []
    for name, schema in arguments["properties"].items():
        in_path = f"{{{name}}}" in declared.path.replace(":path}", "}")
        required = in_path or name in arguments.get("required", [])
        parameters.append({"name": name, "in": "path" if in_path else "query", "required": required, "schema": schema})
    streams = declared.path.endswith("/events")
    if streams or declared.method != "GET":
        parameters.append({"name": "Last-Event-ID" if streams else "Idempotency-Key", "in": "header", "schema": _TEXT})
    area = declared.function.__module__.rpartition(".")[2]
    return {
        "operationId": f"{area}_{declared.function.__name__}",
        "tags": [area],
        "description": inspect.getdoc(declared.function) or "",
        "parameters": parameters,
        "responses": {
            "200": {"description": "Done.", "content": {"text/event-stream" if streams else "application/json": {}}},
            "default": {"description": "What went wrong.", "content": _ERROR},
        },
    } | ({"requestBody": {"content": {"application/json": {"schema": body}}}} if body else {})
