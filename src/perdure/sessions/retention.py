"""Removes what is past its time."""

from perdure.core import settings as config
from perdure.core.errors import SettingsError
from perdure.core.settings.retention import RetentionSettings
from perdure.runtime.process import Runtime
from perdure.store import gateway_people, inbox, keyed_requests, outbox, sandboxes, sessions, signals, space

UNDO_BYTES = 200_000_000  # for each session


async def prune(runtime: Runtime) -> int:
    """Returns how many sessions went."""
    await keyed_requests.expire(runtime.db)
    await signals.prune(runtime.db)
    await inbox.prune(runtime.db)
    await outbox.prune(runtime.db)
    await gateway_people.prune_codes(runtime.db)
    await space.bound_edits(runtime.db, UNDO_BYTES)
    try:
        retention = config.load(runtime.home).retention
    except SettingsError:
        return 0  # nothing is removed on a guess

    if retention.detail_days:
        await space.prune_details(runtime.db, retention.detail_days)
    removed = await _expire_sessions(runtime, retention)
    await sandboxes.forget_removed(runtime.db)
    return removed


async def _expire_sessions(runtime: Runtime, retention: RetentionSettings) -> int:
    removed = 0
    for session_id in await sessions.expired(runtime.db, retention.days, retention.background_days):
        shortest = min(days for days in (retention.days, retention.background_days) if days)
        async with runtime.db.transaction() as tx:
            removed += len(await sessions.remove(tx, session_id, idle_days=shortest))
    return removed
