"""Whether the stack can take work."""

from perdure import __version__
from perdure.core.errors import UnavailableError
from perdure.schemas.usage import Health
from perdure.service.parameters import Caller
from perdure.service.routing import new_router
from perdure.store import schema

router = new_router("health")


@router.get("/health")
async def health(caller: Caller) -> Health:
    """Answers 503 until the worker has reached both Postgres and Temporal."""
    if caller.runtime.readiness_error:
        raise UnavailableError(caller.runtime.readiness_error)
    return Health(version=__version__, host=caller.runtime.host, installation=await schema.installation_id(caller.db))
