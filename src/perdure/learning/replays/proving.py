"""The curator's use of replays: within its budget, a model's version is kept only if it does no worse."""

from collections.abc import AsyncIterator

from perdure.core.errors import ConflictError
from perdure.core.workflow_names import SKILL_TEST
from perdure.learning import changes
from perdure.learning.changes import Author
from perdure.learning.replays import figures, selection, testing
from perdure.learning.replays.testing import Comparison
from perdure.learning.skills import library
from perdure.runtime.process import Runtime
from perdure.schemas.replays import USUAL_TURNS, SkillTest
from perdure.store import changes as log
from perdure.store import skill_tests, skills
from perdure.store.changes import ChangeRecord
from perdure.store.curator import RunRecord
from perdure.store.database import Query, Transaction
from perdure.store.skill_records import AGENTS, SkillRecord
from perdure.store.skill_tests import SkillTestRecord
from perdure.workflows.contract import Child

AWAITS_REPLAY = "It has yet to be replayed, which a curator's run does within learning.replay_budget."
MOST_TESTS = 10  # in one run, which bounds it where the model costs nothing


async def next_test(runtime: Runtime, run: RunRecord) -> Child | None:
    """Act on the tests that have ended, and return the next one. Merges come once the run has made its own."""
    budget = run.settings.learning.replay_budget
    if not budget or run.dry_run:
        return None
    db = runtime.db
    tests = await skill_tests.of_run(db, run.id)
    for test in tests:
        if not test.finished_at:
            return _child(test)
        report = await testing.report(db, test.id)
        budget -= report.cost
        if not test.settled:
            async with db.transaction() as tx:
                await _settle(tx, run, test, report)

    candidates = _waiting_merges if run.tidied else _versions_on_trial
    async for compared in candidates(db, run):
        if not await _is_worth_testing(db, compared):
            continue
        choices = await selection.choose(db, compared.skill_ids, runtime.host, USUAL_TURNS)
        if all(choice.skipped for choice in choices):
            if compared.change and _is_waiting_merge(compared.change):
                async with db.transaction() as tx:
                    await _promote(tx, run, compared.change, "No past turn could be replayed.")
        elif budget > 1e-9 and len(tests) < MOST_TESTS:
            await testing.require_means(runtime, budget)
            async with db.transaction() as tx:
                test_id = await testing.add(tx, compared, choices, runtime.host, budget, run.id)
            return _child(await skill_tests.get(db, test_id))
    return None


def _child(test: SkillTestRecord) -> Child:
    return Child(SKILL_TEST, test.id, f"Test version {test.version} of {test.name}")


async def _versions_on_trial(db: Query, run: RunRecord) -> AsyncIterator[Comparison]:
    """Repairs come before new skills, and the latest first."""
    rows = await skills.every(db, run.owner, library.STORED)
    for row in sorted(rows, key=lambda row: (not row.previous, -row.touched_at.timestamp())):
        if row.author in AGENTS:
            compared = await testing.comparison(db, row, row.version)
            if await _is_on_trial(db, compared) and await _teaches_something_new(db, row):
                yield compared


async def _teaches_something_new(db: Query, row: SkillRecord) -> bool:
    """A replay cannot tell versions apart that differ only in when they are recalled."""
    if not row.previous:
        return True
    new = await library.version_of(db, row, row.version)
    old = await library.version_of(db, row, row.previous)
    return (new.body, new.files) != (old.body, old.files)


async def _is_on_trial(db: Query, compared: Comparison) -> bool:
    """It is in use, and the user has neither approved it, pinned it nor gone back to it."""
    row = compared.row
    if row.version != compared.version or row.state not in library.USABLE or not compared.change:
        return False
    if await library.was_restored_by_user(db, row):
        return False
    return not compared.change.held and not await library.is_pinned_by_user(db, row)


async def _waiting_merges(db: Query, run: RunRecord) -> AsyncIterator[Comparison]:
    for change in reversed(await log.recent(db, run.owner, state="pending")):
        if _is_waiting_merge(change):
            kept = change.edits[-1]
            yield await testing.comparison(db, await skills.get(db, kept.id), kept.after["version"])


def _is_waiting_merge(change: ChangeRecord) -> bool:
    return change.state == "pending" and change.held == AWAITS_REPLAY


async def _is_worth_testing(db: Query, compared: Comparison) -> bool:
    """Once there is a result it stands. A test that showed nothing is repeated only with new turns."""
    earlier = await skill_tests.by_curator(db, compared.row.id, compared.version)
    if not earlier:
        return True
    if (await testing.report(db, earlier[-1].id)).verdict != "unknown":
        return False
    return await skill_tests.was_used_since(db, compared.skill_ids, earlier[-1].created_at)


async def _settle(tx: Transaction, run: RunRecord, test: SkillTestRecord, report: SkillTest) -> None:
    await log.lock(tx, run.owner)
    await skill_tests.change(tx, test.id, settled=True)
    compared = await testing.comparison(tx, await skills.get(tx, test.skill_id), test.version)
    if compared.change and _is_waiting_merge(compared.change):
        await _settle_merge(tx, run, compared.change, report)
    elif await _is_on_trial(tx, compared) and report.verdict != "unknown":
        await _settle_version(tx, run, compared, report)


async def _settle_merge(tx: Transaction, run: RunRecord, change: ChangeRecord, report: SkillTest) -> None:
    if not report.replayed:
        cause = report.error or report.skipped[-1].reason
        if cause not in change.reason:
            await log.explain(tx, change, f"A replay did not finish: {cause}", AWAITS_REPLAY)
    elif report.verdict == "worse":
        await log.explain(tx, change, figures.in_words(report), "The merged skill did worse in a replay.")
    else:
        await _promote(tx, run, change, figures.in_words(report))


async def _promote(tx: Transaction, run: RunRecord, change: ChangeRecord, why: str) -> None:
    if held := changes.hold_reason(run.settings.learning):
        await log.explain(tx, change, why, held)
        return
    try:
        async with tx.savepoint():
            await changes.decide(tx, run.owner, change.id, "approve")
    except ConflictError:
        await log.explain(tx, change, why, "One of the skills has changed since.")
    else:
        await log.explain(tx, change, why, "")


async def _settle_version(tx: Transaction, run: RunRecord, compared: Comparison, report: SkillTest) -> None:
    row = compared.row
    by = Author(run.owner, "curator", run=run.id, held=changes.hold_reason(run.settings.learning))
    reason = figures.in_words(report)
    if report.verdict != "worse":
        kept = {"action": "skill kept", "subject": row.name, "reason": reason, "state": "applied", "held": ""}
        await log.add(tx, [], owner=run.owner, author=by.name, run_id=run.id, told=True, **kept)  # it is no news
        return
    if compared.baseline:
        await library.roll_back(tx, by, row, compared.baseline, reason)
    else:
        await library.set_state(tx, by, row, "skill archived", reason)
