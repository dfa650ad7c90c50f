"""The routes that `perdure serve` answers itself."""

from collections.abc import Callable
from typing import Annotated, Any

from fastapi import APIRouter, Header, Request, Response
from fastapi.responses import PlainTextResponse
from fastapi.types import DecoratedCallable
from prometheus_client import CONTENT_TYPE_LATEST

from perdure.api import openapi
from perdure.api.answers import ApiError, ChatCompletion, Model, ModelList, ServerHealth
from perdure.api.dependencies import CurrentServer, OwnerClient
from perdure.api.json_body import JsonBodyRoute
from perdure.api.messages import ChatCompletionRequest

router = APIRouter(
    route_class=JsonBodyRoute,
    responses={"default": {"model": ApiError, "description": "What went wrong."}},
)


def _get(path: str, **options: Any) -> Callable[[DecoratedCallable], DecoratedCallable]:
    """`router.get`, and HEAD too, which uptime monitors send."""

    def add(endpoint: DecoratedCallable) -> DecoratedCallable:
        router.add_api_route(path, endpoint, methods=["GET"], **options)
        router.add_api_route(path, endpoint, methods=["HEAD"], include_in_schema=False, **options)
        return endpoint

    return add


@router.post("/v1/chat/completions", response_model=ChatCompletion, responses={200: openapi.STREAMED_COMPLETION})
async def create_chat_completion(
    body: ChatCompletionRequest,
    server: CurrentServer,
    client: OwnerClient,
    session: Annotated[str | None, Header(alias="X-Perdure-Session", description="A session to go on in.")] = None,
    key: Annotated[str | None, Header(alias="Idempotency-Key", description="A repeat gets the same turn.")] = None,
) -> Response:
    """Run one turn, as an OpenAI chat completion. Open WebUI's requests for titles and tags get one model call."""
    return await server.completions.answer(client, body, session, key)


@_get("/v1/models")
async def list_models() -> ModelList:
    """The one model, `perdure`."""
    return ModelList(data=[Model()])


@_get("/v1/models/perdure")
async def get_model() -> Model:
    """The one model, `perdure`."""
    return Model()


@_get("/health")
@_get("/v1/health")
async def get_health(server: CurrentServer) -> ServerHealth:
    """Answers 503 while the stack takes no work."""
    return ServerHealth.of(await server.client.impatient().stack.health())


@_get("/metrics", response_class=PlainTextResponse)
async def get_metrics(server: CurrentServer, client: OwnerClient) -> Response:
    """Prometheus metrics."""
    return Response(await server.metrics.render(client.impatient()), media_type=CONTENT_TYPE_LATEST)


@_get("/openapi.json")
@_get("/v1/openapi.json")
async def get_openapi(request: Request, server: CurrentServer) -> openapi.Document:
    """This document."""
    return openapi.merged(await server.client.stack.openapi(), openapi.own_document(request.app))
