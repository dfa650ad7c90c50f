"""Signs of life: a pulse for the supervisor, and a file for a container's health check."""

import asyncio
import faulthandler
import logging
import os
from contextlib import suppress
from pathlib import Path

from perdure.core.errors import UnavailableError
from perdure.infra.service import PULSE_VARIABLE, TRACE_SIGNAL
from perdure.runtime.health import HealthCheck
from perdure.runtime.process import Runtime

log = logging.getLogger(__name__)

_PULSE_SECONDS = 1
_FILE_SECONDS = 10


async def pulse() -> None:
    """Show the supervisor that the event loop turns."""
    pipe = int(os.environ.pop(PULSE_VARIABLE, 0))
    if not pipe:
        return
    faulthandler.enable()
    faulthandler.register(TRACE_SIGNAL)
    os.set_inheritable(pipe, False)
    os.set_blocking(pipe, False)
    while True:
        with suppress(OSError):  # the supervisor was killed or stopped
            os.write(pipe, b".")
        await asyncio.sleep(_PULSE_SECONDS)


async def show_life(runtime: Runtime) -> None:
    """Touch the file for as long as Postgres and Temporal answer. Only one worker of a home serves /v1/health."""
    while path := os.environ.get("PERDURE_ALIVE_FILE"):
        try:
            await runtime.shared(HealthCheck).installation()
            Path(path).touch()
        except (UnavailableError, OSError) as error:
            log.warning("This worker is not healthy: %s", error)
        await asyncio.sleep(_FILE_SECONDS)
