"""Chores for sandboxes: watch background commands, stop the idle, remove the abandoned."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import Any

from perdure.backends.registry import KINDS
from perdure.core.errors import PerdureError
from perdure.core.requests import Child
from perdure.core.watching import WATCH
from perdure.sandboxes import stopping
from perdure.sandboxes.starting import sandbox_of
from perdure.store import commands
from perdure.store import sandboxes as records
from perdure.store.database import Row
from perdure.workers.station import Station, chore

log = logging.getLogger(__name__)
TIDY_TOPIC = "tidy_sandboxes"
_AT_ONCE = 16


@chore(every=10, topic=commands.WATCH_TOPIC)
async def watch_commands(station: Station, _: list[Any]) -> None:
    for row in await commands.awaiting_watchers(station.runtime.db):
        await station.start(Child(WATCH, row["id"], "background command", row["session_id"]))


@chore(every=10, topic=TIDY_TOPIC)
async def tidy_sandboxes(station: Station, _: list[Any]) -> None:
    runtime = station.runtime

    def tidy(row: Row) -> Awaitable[None]:
        return (stopping.remove if row["abandoned"] else stopping.stop)(runtime, row)

    while rows := await records.due(runtime.db, runtime.host, _AT_ONCE):
        await _for_each(rows, tidy)
    await records.forget_removed(runtime.db)


@chore(every=30)
async def keep_awake(station: Station, _: list[Any]) -> None:
    """While Perdure runs, it alone decides when a paid sandbox stops. Once it is gone, the provider's timer does."""
    rows = await records.awake(station.runtime.db, [name for name, kind in KINDS.items() if kind.paid])

    async def renew(row: Row) -> None:
        async with asyncio.timeout(30):
            await (await sandbox_of(station.runtime, row)).keep_awake()

    await _for_each(rows, renew)


async def _for_each(rows: list[Row], act: Callable[[Row], Awaitable[None]]) -> None:
    async def attempt(row: Row) -> None:
        try:
            await act(row)
        except Exception as error:
            log.warning("Sandbox %s: %s", row["id"], error, exc_info=not isinstance(error, PerdureError))

    await asyncio.gather(*map(attempt, rows))
