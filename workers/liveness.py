"""A sign of life for a container's health check. Only one worker of a home serves the control socket."""

import os
from pathlib import Path
from typing import Any

from perdure.store import schema
from perdure.workers.station import RPC_TIMEOUT, Station, chore


@chore(every=10)
async def show_life(station: Station, _: list[Any]) -> None:
    if path := os.environ.get("PERDURE_ALIVE_FILE"):
        await schema.installation_id(station.runtime.db)
        await station.temporal.service_client.check_health(timeout=RPC_TIMEOUT)
        Path(path).touch()
