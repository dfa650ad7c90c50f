"""The OpenAPI document."""

import asyncio
from functools import cache
from typing import Any

from fastapi import FastAPI, Request
from pydantic.json_schema import models_json_schema

from perdure.schemas.base import ErrorAnswer
from perdure.service.parameters import KEY_HEADER
from perdure.service.routing import new_router

router = new_router("openapi")


_KEY = {"name": KEY_HEADER, "in": "header", "required": False, "schema": {"type": "string"}}


@router.get("/openapi.json")
async def describe(request: Request) -> dict[str, Any]:
    """This document."""
    return await asyncio.to_thread(document, request.app)


@cache
def document(app: FastAPI) -> dict[str, Any]:
    """FastAPI's own, with what service/routing.py and `perdure serve` add to every route."""
    described = app.openapi()
    for operations in described["paths"].values():
        for method, operation in operations.items():
            parameters = operation.setdefault("parameters", [])
            if method != "get" and all(parameter["name"] != KEY_HEADER for parameter in parameters):
                parameters.append(_KEY)

    _, errors = models_json_schema([(ErrorAnswer, "serialization")], ref_template="#/components/schemas/{model}")
    described["components"]["schemas"] |= errors["$defs"]
    described["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    return described | {"security": [{"token": []}]}
