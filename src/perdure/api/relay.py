"""Passes the native routes on to the control service."""

from collections.abc import AsyncIterator
from contextlib import suppress

import httpx2
from fastapi import APIRouter, Request
from fastapi.responses import StreamingResponse

from perdure.api.dependencies import OwnerClient

_PASSED_IN = ("idempotency-key", "last-event-id")
_PASSED_OUT = ("content-type", "cache-control", "content-disposition")

router = APIRouter(include_in_schema=False)


@router.api_route("/v1/{rest:path}", methods=["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"])
async def relay(request: Request, client: OwnerClient) -> StreamingResponse:
    headers = {name: request.headers[name] for name in _PASSED_IN if name in request.headers}
    answer = await client.relay(request.method, _target(request), await request.body(), headers)
    passed = {name: answer.headers[name] for name in _PASSED_OUT if name in answer.headers}
    return StreamingResponse(_body_of(answer), answer.status_code, passed)


def _target(request: Request) -> str:
    """The path and the query as they were sent, so that an escaped slash stays escaped."""
    target: bytes = request.scope["raw_path"]
    if query := request.scope["query_string"]:
        target += b"?" + query
    return target.decode("latin-1")


async def _body_of(answer: httpx2.Response) -> AsyncIterator[bytes]:
    try:
        with suppress(httpx2.TransportError):  # the worker restarted; the client resumes from its last event
            async for data in answer.aiter_bytes():
                yield data
    finally:
        await answer.aclose()
