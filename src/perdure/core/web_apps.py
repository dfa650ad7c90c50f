"""What the control service and `perdure serve` share. Only they import this, since FastAPI is slow to load."""

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from fastapi.telemetry import TelemetryConfig

from perdure import __version__
from perdure.core.errors import UsageError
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
