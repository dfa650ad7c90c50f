"""The control service: one FastAPI app on the home's socket, to which `perdure serve` relays."""

from fastapi import FastAPI, Request, Response
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Receive, Scope, Send

from perdure.core.errors import NotFoundError
from perdure.core.web_apps import new_app
from perdure.runtime.process import Runtime
from perdure.service import (
    agents,
    approvals,
    backends,
    batches,
    checkpoints,
    completions,
    curator,
    gateway_inbox,
    gateway_outbox,
    health,
    jobs,
    learned,
    memory,
    openapi,
    pairing,
    processes,
    sandboxes,
    search,
    sessions,
    skill_tests,
    skills,
    timeline,
    tools,
    transcripts,
    turns,
    usage,
    user_model,
    workflows,
)
from perdure.service.routing import error_response

ROUTERS = [
    agents.router,
    approvals.router,
    backends.router,
    batches.router,
    checkpoints.router,
    completions.router,
    curator.router,
    gateway_inbox.router,
    gateway_outbox.router,
    health.router,
    jobs.router,
    learned.router,
    memory.router,
    openapi.router,
    pairing.router,
    processes.router,
    sandboxes.router,
    search.router,
    sessions.router,
    skill_tests.router,  # first, or its path would be taken for a verb
    skills.router,
    timeline.router,
    tools.router,
    transcripts.router,
    turns.router,
    usage.router,
    user_model.router,
    workflows.router,
]


def build_app(runtime: Runtime | None) -> FastAPI:
    """Without a runtime it can only describe itself."""
    app = new_app()
    app.exception_handler(HTTPException)(_no_route)
    app.state.runtime = runtime
    app.add_middleware(_head_as_get)
    for router in ROUTERS:
        app.include_router(router)
    return app


def _head_as_get(app: ASGIApp) -> ASGIApp:
    """FastAPI has no HEAD of its own. The server leaves the body out."""

    async def answer(scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") == "HEAD":
            scope = {**scope, "method": "GET"}
        await app(scope, receive, send)

    return answer


async def _no_route(request: Request, _: HTTPException) -> Response:
    return error_response(NotFoundError(f"There is no route {request.method} {request.url.path}."))
