"""The dashboard's two apps. They have an origin each, so that the Temporal UI's scripts cannot reach the pages."""

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Scope

from perdure.core.errors import PerdureError
from perdure.core.web_apps import invalid_request, new_app
from perdure.dashboard import temporal_ui
from perdure.dashboard.guard import Guard
from perdure.dashboard.pages import chat, jobs, learned, login, now, search, sessions, status, usage, workflows
from perdure.dashboard.rendering import PRIVATE, STATIC, STATIC_PATH, compile_templates, problem
from perdure.dashboard.site import Site

PAGES = [chat, jobs, learned, login, now, search, sessions, status, usage, workflows]
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)


class _LastingFiles(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers["cache-control"] = "max-age=31536000, immutable"
        return response


def pages_app(site: Site) -> ASGIApp:
    compile_templates()
    app = _new_app(site)
    for page in PAGES:
        app.include_router(page.router)
    app.mount(STATIC_PATH, _LastingFiles(directory=STATIC))
    return Guard(app, site, {"content-security-policy": _POLICY} | PRIVATE, needs_key=True)


def temporal_app(site: Site) -> ASGIApp:
    """The Temporal UI brings a policy for its own scripts."""
    app = _new_app(site)
    app.state.upstream = temporal_ui.Upstream()
    app.include_router(temporal_ui.router)
    return Guard(
        app, site, {"content-security-policy": "frame-ancestors 'self'; img-src 'self' data:"}, needs_key=False
    )


def _new_app(site: Site) -> FastAPI:
    app = new_app()
    app.state.site = site
    for kind in (PerdureError, RequestValidationError, HTTPException, Exception):
        app.exception_handler(kind)(_failed)
    return app


async def _failed(request: Request, error: Exception) -> Response:
    match error:
        case PerdureError():
            return problem(request, error.http_status, str(error))
        case RequestValidationError():
            return problem(request, 400, str(invalid_request(error)))
        case HTTPException(status_code=404 | 405):
            return problem(request, 404, "There is no such page.")
        case HTTPException():
            return problem(request, error.status_code, error.detail)
    return problem(request, 500, f"The dashboard failed with {type(error).__name__}. See `perdure logs dashboard`.")
