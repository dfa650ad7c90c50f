"""Turns every failure into one shape of answer, which suits both Perdure's client and OpenAI's."""

from collections.abc import Mapping

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from perdure.api.answers import ApiError
from perdure.core.errors import NotFoundError, PerdureError, UsageError
from perdure.core.web_apps import invalid_request


def error_response(status: int, code: str, message: str, headers: Mapping[str, str] | None = None) -> Response:
    return JSONResponse(ApiError.saying(code, message).model_dump(), status, headers)


def response_for(error: PerdureError, headers: Mapping[str, str] | None = None) -> Response:
    return error_response(error.http_status, error.code, str(error), headers)


def add_handlers(app: FastAPI) -> None:
    app.exception_handler(PerdureError)(_failed)
    app.exception_handler(RequestValidationError)(_invalid)
    app.exception_handler(HTTPException)(_no_route)
    app.exception_handler(ClientDisconnect)(_disconnected)


async def _failed(_: Request, error: PerdureError) -> Response:
    return response_for(error)


async def _invalid(_: Request, error: RequestValidationError) -> Response:
    return response_for(invalid_request(error))


async def _no_route(request: Request, _: HTTPException) -> Response:
    message = f"There is no route {request.method} {request.url.path}. /openapi.json lists them."
    return response_for(NotFoundError(message))


async def _disconnected(_request: Request, _error: ClientDisconnect) -> Response:
    return response_for(UsageError("The connection ended before the request did."))
