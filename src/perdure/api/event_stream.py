"""Server-sent events from a route that can also answer with JSON."""

from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import aclosing
from typing import Annotated

from fastapi import Depends, Request, Response
from fastapi.routing import APIRoute
from fastapi.sse import EventSourceResponse, ServerSentEvent
from starlette.types import Receive, Scope, Send

_SCOPE_KEY = "perdure.event_stream"


class EventStream(Response):
    """FastAPI encodes events and sends keep-alive comments only for a route that always streams, so this calls one."""

    def __init__(self, events: AsyncGenerator[ServerSentEvent, None], headers: Mapping[str, str]) -> None:
        super().__init__()
        self.events = events
        self.stream_headers = headers

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with aclosing(self.events):
            await _STREAMING_ROUTE.app({**scope, _SCOPE_KEY: self}, receive, send)


async def _opened(request: Request, response: Response) -> EventStream:
    """A generator starts only after the headers are sent, so a dependency has to set them."""
    stream: EventStream = request.scope[_SCOPE_KEY]
    response.headers.update(stream.stream_headers)
    response.headers["cache-control"] = "no-store"
    return stream


async def _events(stream: Annotated[EventStream, Depends(_opened)]) -> AsyncIterator[ServerSentEvent]:
    async for event in stream.events:
        yield event


_STREAMING_ROUTE = APIRoute("/", _events, response_class=EventSourceResponse)
