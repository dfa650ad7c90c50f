"""Chores for sessions: compaction on request, and retention."""

import asyncio
import logging
from contextlib import suppress
from typing import Any

from perdure.agent.summaries import compact_on_demand
from perdure.core import settings as config
from perdure.core.errors import PerdureError, SettingsError, UnavailableError
from perdure.runtime import intake
from perdure.runtime.process import Runtime
from perdure.store import compactions, keyed_requests, sessions
from perdure.store.database import Row
from perdure.workers.station import Station, chore

log = logging.getLogger(__name__)
_COMPACTION_SECONDS = 600


@chore(every=compactions.LEASE_SECONDS, topic=compactions.TOPIC)
async def compact_on_request(station: Station, _: list[Any]) -> None:
    await asyncio.gather(*(_compact(station.runtime, row) for row in await compactions.claim(station.runtime.db)))


async def _keep_claim(runtime: Runtime, compaction: int) -> None:
    """The lease is short, so that the work of a dead worker soon goes to another."""
    while True:
        await asyncio.sleep(compactions.LEASE_SECONDS / 3)
        with suppress(UnavailableError):
            await compactions.renew(runtime.db, compaction)


async def _compact(runtime: Runtime, row: Row) -> None:
    keeping = asyncio.create_task(_keep_claim(runtime, row["id"]))
    try:
        settings = intake.settings_for(runtime, (await sessions.get(runtime.db, row["session_id"])).model)
        async with asyncio.timeout(_COMPACTION_SECONDS):
            count = await compact_on_demand(runtime, await runtime.turn(row["turn_id"]), settings)
    except Exception as error:
        log.warning("Could not compact %s: %r", row["session_id"], error, exc_info=not isinstance(error, PerdureError))
        await compactions.finish(runtime.db, row["id"], 0, runtime.secrets.redact(str(error) or repr(error)))
    else:
        await compactions.finish(runtime.db, row["id"], count)
    finally:
        keeping.cancel()


@chore(every=3600)
async def expire_sessions(station: Station, _: list[Any]) -> None:
    await keyed_requests.expire(station.runtime.db)
    try:
        retention = config.load(station.runtime.home).retention
    except SettingsError:
        return  # nothing is removed on a guess
    for session_id in await sessions.expired(station.runtime.db, retention.days, retention.background_days):
        async with station.runtime.db.transaction() as tx:
            await sessions.remove(tx, session_id, idle_days=min(filter(None, dict(retention).values())))
