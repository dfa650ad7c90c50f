"""Whether the stack can take work."""

from typing import Any

from perdure import __version__
from perdure.core.errors import UnavailableError
from perdure.service.routing import Caller, route
from perdure.store import schema


@route("GET", "/v1/health")
async def health(caller: Caller) -> dict[str, Any]:
    """Answers 503 until the worker has reached both Postgres and Temporal."""
    if caller.runtime.readiness_error:
        raise UnavailableError(caller.runtime.readiness_error)
    installation = await schema.installation_id(caller.db)
    return {"version": __version__, "host": caller.runtime.host, "installation": installation}
