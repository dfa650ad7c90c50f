"""What the control service, `perdure serve` and the dashboard share. FastAPI is slow to load, so no other does."""

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from fastapi.telemetry import TelemetryConfig
from starlette.types import Message, Receive

from perdure import __version__
from perdure.core.errors import LimitError, UsageError
from perdure.core.settings import describe_problems

_NO_TELEMETRY = TelemetryConfig(tracing=False, metrics=False, logs=False, operation_spans=False, auto_configure=False)


def new_app() -> FastAPI:
    """An app that contacts no host, and has no routes yet."""
    return FastAPI(
        title="Perdure",
        version=__version__,
        openapi_url=None,  # each app serves its document from a route of its own
        docs_url=None,  # both pages load scripts from a CDN
        redoc_url=None,
        telemetry=_NO_TELEMETRY,
    )


def invalid_request(error: RequestValidationError) -> UsageError:
    """It leaves out the values, which may be secret.

    A place begins with "body", "query" or "path", which is left out too unless it is all there is.
    """
    problems = ((problem["loc"][1:] or problem["loc"], problem["msg"]) for problem in error.errors())
    return UsageError(describe_problems(problems))


def too_large(most_bytes: int) -> LimitError:
    return LimitError(f"A request may have {most_bytes:,} bytes.")


def limited(receive: Receive, most_bytes: int) -> Receive:
    """For a body that does not say its length."""
    received = 0

    async def counted() -> Message:
        nonlocal received
        message = await receive()
        received += len(message.get("body", b""))
        if received > most_bytes:
            raise too_large(most_bytes)
        return message

    return counted
