"""Reads a request's body as JSON whatever its content type, since `curl -d` calls it a form."""

from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import Request, Response
from fastapi.routing import APIRoute
from pydantic_core import from_json
from starlette.datastructures import MutableHeaders

from perdure.core.errors import UsageError


class _JsonRequest(Request):
    parsed: object

    async def json(self) -> object:
        return self.parsed


class JsonBodyRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handler = super().get_route_handler()
        if self.body_field is None:
            return handler

        async def handle(original: Request) -> Response:
            MutableHeaders(scope=original.scope)["content-type"] = "application/json"
            request = _JsonRequest(original.scope, original.receive)
            # Read here, because FastAPI would report a body that is too large as one that it cannot parse.
            body = await request.body()
            try:
                request.parsed = from_json(body)
            except ValueError as error:
                raise UsageError(f"Invalid JSON: {error}") from error
            return await handler(request)

        return handle
