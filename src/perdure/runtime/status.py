"""How the stack's processes and the chat platforms stand, and what `doctor` finds."""

import asyncio
import os
import sys
from contextlib import suppress

from pydantic import TypeAdapter, ValidationError

from perdure.core import gateway_state
from perdure.core import settings as config
from perdure.core.errors import PerdureError, SettingsError
from perdure.core.home import Home
from perdure.core.secrets import Secrets
from perdure.core.settings import Settings
from perdure.infra import stack
from perdure.infra.service import living
from perdure.runtime.process import Runtime
from perdure.schemas.usage import Finding, Platform, Service, Services

# The supervisor tells a worker of the embedded servers as a user would of their own.
_ADDRESSES = {"postgres": "PERDURE_DATABASE_URL", "temporal": "PERDURE_TEMPORAL_ADDRESS"}


def services(home: Home) -> Services:
    settings = Settings()
    with suppress(SettingsError):  # `doctor` reports that
        settings = config.load(home)
    listed = []
    for name, entry in stack.services(home).items():
        address = entry.get("address") or ""
        if entry.get("external") and not home.service(name):
            listed.append(Service(name=name, state="external", address=address))
        else:
            is_running = living(home.service(name)) or name == "worker"  # the worker is answering
            listed.append(Service(name=name, state="running" if is_running else "stopped", address=address))

    states = dict.fromkeys(settings.gateway.platforms(), "stopped")
    if gateway := gateway_state.running(home):
        states |= gateway["platforms"]
    embedded_ui = home.service("temporal").get("ui")
    return Services(
        services=listed,
        platforms=[Platform(name=name, state=state) for name, state in states.items()],
        temporal_ui=embedded_ui or settings.temporal.ui or None,
        is_temporal_embedded=bool(embedded_ui),
        namespace=Secrets(home).get("PERDURE_TEMPORAL_NAMESPACE") or settings.temporal.namespace,
        queue=home.queue(),
    )


class Doctor:
    """It runs as a process of its own, one at a time, since its checks can block."""

    def __init__(self, runtime: Runtime) -> None:
        self._home = runtime.home
        self._one_at_a_time = asyncio.Lock()

    async def findings(self) -> list[Finding]:
        async with self._one_at_a_time:
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", "perdure", "doctor", "--offline", "--json"),
                env=self._environment(),
                stdin=asyncio.subprocess.DEVNULL,
                stdout=asyncio.subprocess.PIPE,
            )
            output, _ = await process.communicate()
        try:
            return TypeAdapter(list[Finding]).validate_json(output)
        except ValidationError as error:
            raise PerdureError("The checks could not run. Try `perdure doctor` in a terminal.") from error

    def _environment(self) -> dict[str, str]:
        embedded = [variable for name, variable in _ADDRESSES.items() if self._home.service(name)]
        inherited = {name: value for name, value in os.environ.items() if name not in embedded}
        return inherited | {"PERDURE_HOME": str(self._home.path)}
