"""A sign of life for a container's health check. Only one worker of a home serves the control socket."""

import asyncio
import logging
import os
from pathlib import Path

from temporalio.service import RPCError

from perdure.core.errors import UnavailableError
from perdure.store import schema
from perdure.store.database import Database
from perdure.workers.temporal import RPC_TIMEOUT, Temporal

log = logging.getLogger(__name__)

_SECONDS = 10


async def show_life(db: Database, temporal: Temporal) -> None:
    """Touch the file for as long as Postgres and Temporal answer."""
    while path := os.environ.get("PERDURE_ALIVE_FILE"):
        try:
            await schema.installation_id(db)
            await temporal.client.service_client.check_health(timeout=RPC_TIMEOUT)
            Path(path).touch()
        except (UnavailableError, RPCError, OSError) as error:
            log.warning("This worker is not healthy: %s", error)
        await asyncio.sleep(_SECONDS)
