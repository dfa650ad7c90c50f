"""A route is a typed function. Its arguments come from the path, the query string and, as `body`, the JSON body."""

import hashlib
import json
import re
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import to_json
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from perdure.core.errors import ConflictError, LimitError, UsageError
from perdure.core.ids import DEFAULT_OWNER
from perdure.core.settings import describe
from perdure.core.text import storable_json
from perdure.runtime.process import Runtime
from perdure.store import keyed_requests
from perdure.store.database import Database
from perdure.tools.tool import arguments_model

MAX_BODY_BYTES = 64_000_000
_LONGEST_PATH_PART = 600  # Postgres indexes up to 2,700 bytes
OWNER_HEADER = "x-perdure-owner"


@dataclass(frozen=True)
class Caller:
    """Whoever reaches the service is trusted, and says on whose behalf it acts. Every query is scoped to `owner`."""

    runtime: Runtime
    owner: str
    request: Request

    @property
    def db(self) -> Database:
        return self.runtime.db

    @property
    def key(self) -> str | None:
        """The request's Idempotency-Key."""
        key = self.request.headers.get("idempotency-key")
        if key and len(key) > 400:
            raise UsageError("An Idempotency-Key has up to 400 characters.")
        return key


@dataclass(frozen=True)
class Route:
    method: str
    path: str
    function: Callable[..., Awaitable[Any]]
    arguments: type[BaseModel]
    keyed: bool = False

    async def handle(self, runtime: Runtime, request: Request) -> Response:
        owner = request.headers.get(OWNER_HEADER, DEFAULT_OWNER)
        if not re.fullmatch(r"\w[\w.@+-]{0,99}", owner):
            raise UsageError("An owner's name has up to 100 letters, digits and the signs . @ + _ -")
        if any(len(part) > _LONGEST_PATH_PART for part in request.path_params.values()):
            raise UsageError(f"A name in a route's path has up to {_LONGEST_PATH_PART} characters.")
        given: dict[str, Any] = {**request.query_params, **request.path_params}
        if "body_" in self.arguments.model_fields:
            given["body"] = await _json_body(request)
        try:
            parsed = self.arguments.model_validate(storable_json(given))
        except ValidationError as error:
            raise UsageError(describe(error).replace("body.", "")) from error
        caller = Caller(runtime, owner, request)

        async def respond() -> Response:
            result = await self.function(caller, **{name[:-1]: value for name, value in parsed})
            return result if isinstance(result, Response) else Response(to_json(result), media_type="application/json")

        if self.method == "GET" or self.keyed or not caller.key:
            return await respond()
        return await _once(caller, caller.key, json.dumps([self.method, self.path, given], sort_keys=True), respond)


def route(method: str, path: str, keyed: bool = False) -> Callable[[Callable[..., Awaitable[Any]]], Route]:
    """Declare `async def name(caller, ...)`. It returns anything that can be JSON, or a Response.

    A `keyed` route looks after `caller.key` in its own transaction. For the others, the first answer is kept.
    """
    return lambda function: Route(method, path, function, arguments_model(function, skip=1), keyed)


async def _once(caller: Caller, key: str, request: str, respond: Callable[[], Awaitable[Response]]) -> Response:
    fingerprint = hashlib.sha256(request.encode()).hexdigest()
    if earlier := await keyed_requests.claim(caller.db, caller.owner, key, fingerprint):
        if earlier["fingerprint"] != fingerprint:
            raise ConflictError("This Idempotency-Key was used for another request.")
        if earlier["answer"] is None:
            raise ConflictError("The request with this Idempotency-Key is under way, or its outcome is unknown.")
        return Response(earlier["answer"], media_type="application/json")
    try:
        response = await respond()
    except UsageError:  # it was refused, so it took no effect
        await keyed_requests.release(caller.db, caller.owner, key)
        raise
    await keyed_requests.settle(caller.db, caller.owner, key, bytes(getattr(response, "body", b"null")))
    return response


def event_stream(items: AsyncIterator[dict[str, Any] | None]) -> Response:
    """Server-sent events. An item has `kind`, and `id` if it is stored; None keeps the connection alive."""

    async def encode() -> AsyncIterator[bytes]:
        async for item in items:
            if item is None:
                yield b":\n\n"
            else:
                mark = f"id: {item['id']}\n" if item.get("id") else ""
                yield f"{mark}event: {item['kind']}\ndata: ".encode() + to_json(item) + b"\n\n"

    return StreamingResponse(encode(), media_type="text/event-stream", headers={"cache-control": "no-store"})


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
