"""Whether the stack can take work, and how much room it takes."""

import asyncio

from perdure import __version__
from perdure.runtime import status
from perdure.runtime.health import HealthCheck
from perdure.schemas.usage import Finding, Health, Services, Space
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


@router.get("/services")
async def services(caller: Caller) -> Services:
    """The stack's processes, and the chat platforms."""
    return await asyncio.to_thread(status.services, caller.runtime.home)


@router.get("/doctor")
async def doctor(caller: Caller) -> list[Finding]:
    """What `perdure doctor --offline` finds."""
    return await caller.runtime.shared(status.Doctor).findings()
