"""The routes of `perdure serve`. Whatever it does not answer itself goes to the control service."""

from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

import httpx2
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route
from starlette.types import ASGIApp

from perdure.api.completions import Completions
from perdure.api.guard import Guard, error_response
from perdure.api.messages import CompletionRequest
from perdure.api.metrics import Metrics
from perdure.client import Client
from perdure.core.errors import NotFoundError, PerdureError
from perdure.core.settings.server import ServerSettings

_MODEL = {"id": "perdure", "object": "model", "created": 0, "owned_by": "perdure"}
_PASSED_IN = ("idempotency-key", "last-event-id")
_PASSED_OUT = ("content-type", "cache-control", "content-disposition")


def build_app(client: Client, token: str, settings: ServerSettings) -> ASGIApp:
    metrics = Metrics()
    handlers = dict.fromkeys((PerdureError, HTTPException, ClientDisconnect), _problem)
    app = Starlette(routes=routes(client, metrics, settings), exception_handlers=handlers)
    return metrics.measuring(Guard(app, token, settings))


def routes(client: Client, metrics: Metrics, settings: ServerSettings) -> list[Route]:
    completions = Completions(settings.risky)

    def acting(request: Request) -> Client:
        return client.acting_for(request.headers.get("x-perdure-owner") or client.owner)

    async def complete(request: Request) -> Response:
        """Run one turn, as an OpenAI chat completion."""
        return await completions.answer(acting(request), request)

    async def models(_: Request) -> Response:
        """The one model, `perdure`."""
        return JSONResponse({"object": "list", "data": [_MODEL]})

    async def model(_: Request) -> Response:
        """That model."""
        return JSONResponse(_MODEL)

    async def health(_: Request) -> Response:
        """Answers 503 while the stack takes no work."""
        return JSONResponse({"status": "ok"} | await client.impatient().get("/v1/health"))

    async def measure(request: Request) -> Response:
        """Prometheus metrics."""
        return Response(await metrics.render(acting(request).impatient()), media_type=CONTENT_TYPE_LATEST)

    async def openapi(_: Request) -> Response:
        """This document."""
        return JSONResponse(_extended(await client.get("/v1/openapi.json"), own))

    async def relay(request: Request) -> Response:
        headers = {name: request.headers[name] for name in _PASSED_IN if name in request.headers}
        target = b"?".join(filter(None, [request.scope["raw_path"], request.scope["query_string"]])).decode("latin-1")
        answer = await acting(request).relay(request.method, target, await request.body(), headers)
        passed = {name: answer.headers[name] for name in _PASSED_OUT if name in answer.headers}
        return StreamingResponse(_body_of(answer), answer.status_code, passed)

    own = [
        Route("/v1/chat/completions", complete, methods=["POST"]),
        Route("/v1/models", models),
        Route("/v1/models/perdure", model),
        Route("/health", health),
        Route("/v1/health", health),
        Route("/metrics", measure),
        Route("/openapi.json", openapi),
        Route("/v1/openapi.json", openapi),
    ]
    return [*own, Route("/v1/{rest:path}", relay, methods=["GET", "POST", "PUT", "PATCH", "DELETE"])]


async def _body_of(answer: httpx2.Response) -> AsyncIterator[bytes]:
    try:
        with suppress(httpx2.TransportError):  # the worker restarted; the client resumes from its last event
            async for data in answer.aiter_bytes():
                yield data
    finally:
        await answer.aclose()


async def _problem(request: Request, error: Exception) -> Response:
    if not isinstance(error, PerdureError):
        error = NotFoundError(f"There is no route {request.method} {request.url.path}. /openapi.json lists them.")
    return error_response(error.http_status, error.code, str(error))


def _extended(document: dict[str, Any], own: list[Route]) -> dict[str, Any]:
    schema = CompletionRequest.model_json_schema(ref_template="#/components/schemas/OpenAI{model}")
    document["components"]["schemas"] |= {f"OpenAI{name}": each for name, each in schema.pop("$defs").items()}
    for each in own:
        operation = {"description": each.endpoint.__doc__, "responses": {"200": {"description": "Done."}}}
        body = {"requestBody": {"required": True, "content": {"application/json": {"schema": schema}}}}
        posted = "POST" in (each.methods or ())
        document["paths"][each.path] = {"post": operation | body} if posted else {"get": operation}
    return document
