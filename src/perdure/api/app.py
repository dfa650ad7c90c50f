"""The app of `perdure serve`. Whatever it does not answer itself goes to the control service."""

from fastapi import FastAPI
from fastapi.telemetry import TelemetryConfig
from starlette.types import ASGIApp

from perdure import __version__
from perdure.api import errors, relay, routes
from perdure.api.completions import Completions
from perdure.api.dependencies import Server
from perdure.api.guard import Guard
from perdure.api.metrics import Metrics
from perdure.client import Client
from perdure.core.settings.server import ServerSettings

# The relay takes every path under /v1, so it comes last.
ROUTERS = (routes.router, relay.router)
_NO_TELEMETRY = TelemetryConfig(tracing=False, metrics=False, logs=False, operation_spans=False, auto_configure=False)


def build_app(client: Client, token: str, settings: ServerSettings) -> ASGIApp:
    app = FastAPI(
        title="Perdure",
        version=__version__,
        openapi_url=None,  # a route of our own adds the control service's paths
        docs_url=None,  # both pages load scripts from a CDN
        redoc_url=None,
        telemetry=_NO_TELEMETRY,
    )
    metrics = Metrics()
    app.state.server = Server(client, Completions(settings.risky), metrics)
    errors.add_handlers(app)
    for router in ROUTERS:
        app.include_router(router)
    return metrics.measuring(Guard(app, token, settings))
