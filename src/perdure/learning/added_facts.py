"""Compares the facts that the owner has just added with those held already, in the background and in batches."""

from perdure.core import settings as config
from perdure.core.errors import SettingsError
from perdure.core.settings import TurnSettings
from perdure.learning import fact_pairs, judge_model
from perdure.learning.changes import Author, hold_reason
from perdure.runtime.process import Runtime
from perdure.store import changes, comparisons, facts
from perdure.store.database import Transaction
from perdure.store.facts import FactRecord


async def queue(runtime: Runtime, tx: Transaction, fact: FactRecord) -> None:
    if fact.kind != "note" and _settings(runtime):
        await comparisons.queue_fact(tx, fact)


async def any_due(runtime: Runtime) -> bool:
    return bool(await comparisons.owners_due(runtime.db))


async def compare_due(runtime: Runtime) -> int:
    """Returns how many facts it took from the queue."""
    count = 0
    while owners := await comparisons.owners_due(runtime.db):
        for owner in owners:
            count += await _compare_batch(runtime, owner)
    return count


async def _compare_batch(runtime: Runtime, owner: str) -> int:
    added = await comparisons.queued_facts(runtime.db, owner, fact_pairs.BATCH)
    ids = [fact.id for fact in added]
    settings = _settings(runtime)
    model = judge_model.choose(runtime, owner, settings) if settings else None
    if not model:
        await comparisons.unqueue(runtime.db, ids)
        return len(ids)
    if not await fact_pairs.judge_and_keep(model, added):
        await comparisons.put_off(runtime.db, ids)
        return 0

    by = Author(owner, "curator", held=hold_reason(model.settings.learning))
    async with runtime.db.transaction() as tx:
        await changes.lock(tx, owner)
        related = [each for each in await comparisons.of_facts(tx, owner) if {each.older_id, each.newer_id} & {*ids}]
        for finding in fact_pairs.findings(related, await facts.every(tx, owner)):
            await fact_pairs.carry_out(tx, by, finding)
        await comparisons.unqueue(tx, ids)
    return len(ids)


def _settings(runtime: Runtime) -> TurnSettings | None:
    """None if no model is to be asked."""
    try:
        settings = config.load(runtime.home)
    except SettingsError:
        return None
    return None if settings.learning.review == "off" else settings
