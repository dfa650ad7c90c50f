"""Whether the stack can take work."""

from perdure import __version__
from perdure.runtime.health import HealthCheck
from perdure.schemas.usage import Health
from perdure.service.parameters import Caller
from perdure.service.routing import new_router

router = new_router("health")


@router.get("/health")
async def health(caller: Caller) -> Health:
    """Asks Postgres and Temporal, and answers 503 unless both answer at once."""
    installation = await caller.runtime.shared(HealthCheck).installation()
    return Health(version=__version__, host=caller.runtime.host, installation=installation)
