"""Whether the stack can take work, and how much room it takes."""

from perdure import __version__
from perdure.runtime.health import HealthCheck
from perdure.schemas.usage import Health, Space
from perdure.service.parameters import Caller
from perdure.service.routing import new_router
from perdure.store import space

router = new_router("health")


@router.get("/health")
async def health(caller: Caller) -> Health:
    """Asks Postgres and Temporal, and answers 503 unless both answer at once."""
    installation = await caller.runtime.shared(HealthCheck).installation()
    return Health(version=__version__, host=caller.runtime.host, installation=installation)


@router.get("/space")
async def space_used(caller: Caller) -> Space:
    """What takes room in the database."""
    return await space.used(caller.db)
