"""What every route has in common: limits on its input, Idempotency-Key, and one shape of error."""

import asyncio
import json
import logging
from collections.abc import Callable, Coroutine
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import Any
from weakref import WeakValueDictionary

from fastapi import APIRouter, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.routing import APIRoute
from starlette.requests import ClientDisconnect

from perdure.core.errors import DiskFullError, PerdureError, is_disk_full
from perdure.core.web_apps import invalid_request
from perdure.runtime.process import Runtime
from perdure.schemas.base import ErrorAnswer, Problem
from perdure.service import idempotency
from perdure.service.checked_request import CheckedRequest
from perdure.service.parameters import KEY_HEADER, Access, access_of
from perdure.service.peers import refuse_orders_from_turns

log = logging.getLogger(__name__)

Handler = Callable[[Request], Coroutine[Any, Any, Response]]

_STORED_AT_ONCE = 3
_ERROR: dict[str, Any] = {
    "description": "What went wrong.",
    "content": {"application/json": {"schema": {"$ref": f"#/components/schemas/{ErrorAnswer.__name__}"}}},
}


def new_router(area: str) -> APIRouter:
    return APIRouter(
        prefix="/v1",
        tags=[area],
        route_class=ServiceRoute,
        responses={"default": _ERROR},
        generate_unique_id_function=lambda route: f"{area}_{route.name}",
    )


def error_response(error: PerdureError, message: str = "") -> Response:
    answer = ErrorAnswer(error=Problem(code=error.code, message=message or str(error)))
    return JSONResponse(answer.model_dump(), error.http_status)


def _intakes(_: Runtime) -> WeakValueDictionary[str, asyncio.Semaphore]:
    return WeakValueDictionary()


class ServiceRoute(APIRoute):
    def get_route_handler(self) -> Handler:
        handler = super().get_route_handler()

        async def handle(request: Request) -> Response:
            try:
                return await self._respond(handler, request)
            except ClientDisconnect:
                return Response(status_code=400)
            except Exception as error:
                runtime: Runtime = request.app.state.runtime
                known = self._explained(error, runtime)
                return error_response(known, runtime.secrets.redact(str(known)))

        return handle

    async def _respond(self, handler: Handler, original: Request) -> Response:
        refuse_orders_from_turns(original)
        caller = await access_of(original)
        request = await CheckedRequest.read(original, has_body=self.body_field is not None)

        async def respond() -> Response:
            try:
                async with self._fair_share(caller):
                    response = await handler(request)
            except RequestValidationError as error:
                raise invalid_request(error) from error
            if "cache-control" in response.headers:  # an event stream
                response.headers["cache-control"] = "no-store"
            return response

        if request.method == "GET" or not (key := idempotency.key_of(request)) or self._takes_the_key():
            return await respond()
        description = json.dumps([request.method, self.path, request.arguments], sort_keys=True)
        return await idempotency.once(caller, key, description, respond)

    def _fair_share(self, caller: Access) -> AbstractAsyncContextManager[None]:
        """One owner's thousand messages are stored a few at a time, so that another's need not wait behind them."""
        if self.path != "/v1/turns":
            return nullcontext()
        return caller.runtime.shared(_intakes).setdefault(caller.owner, asyncio.Semaphore(_STORED_AT_ONCE))

    def _takes_the_key(self) -> bool:
        return any(header.alias == KEY_HEADER for header in self.dependant.header_params)

    def _explained(self, error: Exception, runtime: Runtime) -> PerdureError:
        if isinstance(error, PerdureError):
            return error
        if is_disk_full(error):
            return DiskFullError.at(getattr(error, "filename", None) or runtime.home.path)
        log.error("%s failed", self.path, exc_info=error)
        return PerdureError(f"Perdure failed with {type(error).__name__}. See `perdure logs worker`.")
