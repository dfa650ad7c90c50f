"""A request within the limits, whose text Postgres can store."""

import json
from typing import Any, Self

from fastapi import Request
from starlette.datastructures import MutableHeaders, QueryParams

from perdure.core.errors import LimitError, UsageError
from perdure.core.text import storable_json

MAX_BODY_BYTES = 64_000_000
_LONGEST_PATH_PART = 600  # Postgres indexes up to 2,700 bytes


class CheckedRequest(Request):
    """Its body is JSON whatever its content type, since `curl -d` calls it a form. An empty one counts as {}."""

    arguments: dict[str, Any]  # those of the query and the path, and "body"
    _checked_query: QueryParams

    @classmethod
    async def read(cls, original: Request, has_body: bool) -> Self:
        if any(len(part) > _LONGEST_PATH_PART for part in original.path_params.values()):
            raise UsageError(f"A name in a route's path has up to {_LONGEST_PATH_PART} characters.")
        query = storable_json(dict(original.query_params))
        original.scope["path_params"] = storable_json(original.path_params)
        MutableHeaders(scope=original.scope)["content-type"] = "application/json"

        request = cls(original.scope, original.receive)
        request._checked_query = QueryParams(query)
        request.arguments = query | request.path_params
        if has_body:
            request.arguments |= storable_json({"body": await _json_body(original)})
        return request

    @property
    def query_params(self) -> QueryParams:
        return self._checked_query

    async def body(self) -> bytes:
        """FastAPI asks for `json` only if there are bytes."""
        return b"{}"

    async def json(self) -> Any:
        return self.arguments["body"]


async def _json_body(request: Request) -> Any:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_BODY_BYTES:
            raise LimitError(f"A request may have {MAX_BODY_BYTES:,} bytes.")
    try:
        return json.loads(body or b"{}")
    except (ValueError, RecursionError) as error:
        raise UsageError("The request's body is not valid JSON.") from error
