"""The control service: every route in this package, as one ASGI app."""

import logging
from collections.abc import Awaitable, Callable

from starlette import routing
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response

from perdure.core.discovery import instances
from perdure.core.errors import DiskFullError, NotFoundError, PerdureError, is_disk_full
from perdure.runtime.process import Runtime
from perdure.service.routing import Route

log = logging.getLogger(__name__)


def routes() -> list[Route]:
    """Fixed paths come before those with parameters, which would otherwise hide them."""
    return sorted(instances("perdure.service", Route), key=lambda each: each.path.count("{"))


def build_app(runtime: Runtime) -> Starlette:
    def endpoint(declared: Route) -> Callable[[Request], Awaitable[Response]]:
        async def handle(request: Request) -> Response:
            try:
                return await declared.handle(runtime, request)
            except PerdureError as error:
                return _error(error)
            except ClientDisconnect:
                return Response(status_code=400)
            except Exception as error:
                if is_disk_full(error):
                    return _error(DiskFullError.at(getattr(error, "filename", None) or runtime.home.path))
                log.exception("%s %s failed", declared.method, declared.path)
                return _error(PerdureError(f"Perdure failed with {type(error).__name__}. See `perdure logs worker`."))

        return handle

    async def no_route(request: Request, _: Exception) -> Response:
        return _error(NotFoundError(f"There is no route {request.method} {request.url.path}."))

    table = [routing.Route(each.path, endpoint(each), methods=[each.method]) for each in routes()]
    return Starlette(routes=table, exception_handlers={HTTPException: no_route})


def _error(error: PerdureError) -> Response:
    return JSONResponse({"error": {"code": error.code, "message": str(error)}}, error.http_status)
