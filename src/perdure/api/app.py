"""The app of `perdure serve`. Whatever it does not answer itself goes to the control service."""

from starlette.types import ASGIApp

from perdure.api import errors, relay, routes, webhooks
from perdure.api.completions import Completions
from perdure.api.dependencies import Server
from perdure.api.guard import Guard
from perdure.api.metrics import Metrics
from perdure.client import Client
from perdure.core.settings.server import ServerSettings
from perdure.core.web_apps import new_app

# The relay takes every path under /v1, so it comes last.
ROUTERS = (routes.router, webhooks.router, relay.router)


def build_app(client: Client, token: str, settings: ServerSettings) -> ASGIApp:
    app = new_app()
    metrics = Metrics()
    app.state.server = Server(client, Completions(settings.risky), metrics)
    errors.add_handlers(app)
    for router in ROUTERS:
        app.include_router(router)
    return metrics.measuring(Guard(app, token, settings))
