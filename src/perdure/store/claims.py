"""Which activities a worker is running, held as advisory locks. Postgres drops them when the worker dies."""

import asyncio
from contextlib import suppress

import psycopg

from perdure.core.errors import UnavailableError
from perdure.store.database import CONNECTING, Query

# A worker that is frozen or cut off for this long loses its claims.
SILENT_SECONDS = 60
_PING_SECONDS = 10
_WORKERS = 90  # the class of the lock that every worker shares
_TAKE = "SELECT pg_try_advisory_lock(hashtextextended(%s, 0))"


class Claims:
    """One worker's claims, on a connection of their own."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._link: psycopg.AsyncConnection[tuple[bool]] | None = None
        self._connecting = asyncio.Lock()
        self._held: set[str] = set()

    async def take(self, name: str) -> bool:
        """False means that another worker, which is alive, has it."""
        is_taken = await self._ask(_TAKE, name)
        if is_taken:
            self._held.add(name)
        return is_taken

    async def release(self, name: str) -> None:
        self._held.discard(name)
        with suppress(UnavailableError):  # it went with the connection
            await self._ask("SELECT pg_advisory_unlock(hashtextextended(%s, 0))", name)

    async def keep(self) -> None:
        """Show Postgres that this worker is alive, for as long as it is."""
        while True:
            with suppress(UnavailableError):
                await self._ask("SELECT true")
            await asyncio.sleep(_PING_SECONDS)

    async def close(self) -> None:
        if self._link:
            await self._link.close()

    async def _ask(self, sql: str, *parameters: str) -> bool:
        try:
            link = await self._connected()
            answer = await (await link.execute(sql, parameters)).fetchone()
        except psycopg.OperationalError as error:
            raise UnavailableError(f"Postgres is not answering: {str(error).splitlines()[0]}") from error
        return bool(answer and answer[0])

    async def _connected(self) -> psycopg.AsyncConnection[tuple[bool]]:
        async with self._connecting:
            if not self._link or self._link.closed:
                self._link = await psycopg.AsyncConnection.connect(self._url, **CONNECTING)
                await self._link.execute(f"SET idle_session_timeout = '{SILENT_SECONDS}s'")
                await self._link.execute(f"SELECT pg_advisory_lock_shared({_WORKERS}, 0)")
                for name in list(self._held):
                    await self._link.execute(_TAKE, [name])
            return self._link


async def count_workers(db: Query) -> int:
    """Those that are alive, on all machines."""
    count = await db.value(
        f"""SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND classid = {_WORKERS} AND objsubid = 2
            AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"""
    )
    return int(count)
