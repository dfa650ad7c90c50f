"""Whether this worker can take work, found by asking Postgres and Temporal."""

import asyncio

from perdure.core.errors import UnavailableError
from perdure.runtime.process import Runtime
from perdure.store import schema

_PATIENCE_SECONDS = 2.5


class HealthCheck:
    """Callers at the same time share one check, so a server that hangs ties up one connection."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._checking: asyncio.Future[tuple[str, None]] | None = None

    async def installation(self) -> str:
        """The database's id, or an UnavailableError that names what is away."""
        runtime = self._runtime
        if runtime.readiness_error or not runtime.check_temporal:
            raise UnavailableError(runtime.readiness_error)
        if not self._checking or self._checking.done():
            self._checking = asyncio.gather(schema.installation_id(runtime.db), runtime.check_temporal())
            self._checking.add_done_callback(lambda checked: checked.cancelled() or checked.exception())
        checking = self._checking
        await asyncio.wait([checking], timeout=_PATIENCE_SECONDS)
        if not checking.done():  # the check of Temporal gives up sooner
            raise UnavailableError("Postgres is not answering.")
        installation, _ = checking.result()
        return installation
