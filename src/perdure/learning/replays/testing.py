"""A test of a skill from its request to its report. Its replays run one at a time, and rows say which is next."""

import asyncio
import logging
from dataclasses import dataclass

from perdure.core.errors import ConflictError, PerdureError, UnavailableError, UsageError
from perdure.core.ids import token
from perdure.core.workflow_names import TURN
from perdure.infra import bubblewrap
from perdure.learning.replays import figures, runs, selection
from perdure.learning.replays.selection import Choice
from perdure.learning.skills import library
from perdure.runtime import intake
from perdure.runtime.meter import REPLAY_AT_CAP
from perdure.runtime.process import Runtime
from perdure.schemas.replays import NewSkillTest, SkillTest
from perdure.store import changes, reconciling, sessions, skill_tests, turns
from perdure.store.changes import ChangeRecord
from perdure.store.database import Query, Transaction
from perdure.store.skill_records import SkillRecord
from perdure.store.skill_tests import Case, Side, SkillTestRecord
from perdure.workflows.contract import Child

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Comparison:
    row: SkillRecord
    version: int
    baseline: int | None
    absorbed: list[int]
    change: ChangeRecord | None  # the one that brought the version, or would

    @property
    def skill_ids(self) -> list[int]:
        return [self.row.id, *self.absorbed]


async def comparison(db: Query, row: SkillRecord, version: int | None, against: int | None = None) -> Comparison:
    made: dict[int, ChangeRecord] = {}
    for change in await changes.about(db, row.owner, "skills", row.id):
        for edit in change.edits:
            if edit.id == row.id and "version" in edit.after:
                made.setdefault(edit.after["version"], change)
    waiting = [number for number, change in made.items() if change.state == "pending"]
    tested = await library.version_of(db, row, version or max(waiting, default=row.version))

    baseline = tested.previous
    if against is not None:
        baseline = against or None
    if baseline == tested.version:
        raise UsageError(f"Both sides would have version {baseline}. Name another to test it against, or 0 for none.")
    if baseline:
        await library.version_of(db, row, baseline)
    origin = made.get(tested.version)
    edits = origin.edits if origin else []
    absorbed = [edit.id for edit in edits if edit.after.get("successor") == row.id]
    return Comparison(row, tested.version, baseline, absorbed, origin)


async def require_means(runtime: Runtime, budget: float | None) -> None:
    """A model, a price for it if there is a budget to keep, and a machine that can seal a copy."""
    settings = intake.settings_for(runtime)
    capped = intake.with_budget(settings, budget)
    await intake.require_prices(runtime, capped)
    await require_seal()


async def require_seal() -> None:
    try:
        await asyncio.to_thread(bubblewrap.find)
    except bubblewrap.CannotConfineError as error:
        raise ConflictError(f"Nothing was replayed, since a replay cannot be sealed here. {error}") from error


async def request(runtime: Runtime, row: SkillRecord, wanted: NewSkillTest) -> SkillTest:
    compared = await comparison(runtime.db, row, wanted.version, wanted.against)
    settings = intake.settings_for(runtime)
    budget = wanted.budget or settings.learning.replay_budget or settings.budget.turn
    await require_means(runtime, budget)
    choices = await selection.choose(runtime.db, compared.skill_ids, runtime.host, wanted.turns)
    async with runtime.db.transaction() as tx:
        test_id = await add(tx, compared, choices, runtime.host, budget)
        await reconciling.request(tx)
    return await report(runtime.db, test_id)


async def add(
    tx: Transaction,
    compared: Comparison,
    choices: list[Choice],
    host: str,
    budget: float | None,
    run: str | None = None,
) -> str:
    test_id = f"test-{token(8)}"
    await skill_tests.add(
        tx,
        id=test_id,
        owner=compared.row.owner,
        skill_id=compared.row.id,
        version=compared.version,
        baseline=compared.baseline,
        absorbed=compared.absorbed,
        budget=budget,
        host=host,
        run_id=run,
    )
    for choice in choices:
        await skill_tests.add_case(tx, test_id, choice.turn_id, choice.judge, choice.skipped)
    return test_id


async def report(db: Query, test_id: str, owner: str | None = None) -> SkillTest:
    return figures.report(await skill_tests.get(db, test_id, owner), await skill_tests.cases(db, test_id))


async def wait_for_progress(runtime: Runtime, owner: str, test_id: str, seconds: float) -> SkillTest:
    """Returns once a further turn is done with, the test has ended, or the time is up."""
    clock = asyncio.get_running_loop()
    deadline = clock.time() + seconds
    with runtime.notifications.subscribe(skill_tests.topic(test_id)) as progress:
        first = latest = await report(runtime.db, test_id, owner)
        while latest.status == "running" and latest.remaining == first.remaining and clock.time() < deadline:
            await progress.wait(1)
            latest = await report(runtime.db, test_id, owner)
    return latest


async def stop(runtime: Runtime, owner: str, test_id: str) -> SkillTest:
    async with runtime.db.transaction() as tx:
        await skill_tests.lock(tx, test_id, owner)
        await skill_tests.change(tx, test_id, stopping=True)
        if turn_id := await skill_tests.running_turn(tx, test_id):
            await turns.request_stop(tx, turn_id)
    return await report(runtime.db, test_id)


async def advance(runtime: Runtime, test_id: str) -> Child | None:
    """Judge the replay that has ended, and return the turn to run next. With none, the test has ended."""
    while True:
        test = await skill_tests.get(runtime.db, test_id)
        if test.finished_at:
            return None
        cases = await skill_tests.cases(runtime.db, test_id)
        case = next((case for case in cases if case.next_side), None)
        try:
            if not case or not case.next_side:
                await _finish(runtime, test)
            elif child := await _step(runtime, test, case, case.next_side, figures.spent(cases)):
                return child
        except UnavailableError:
            raise
        except Exception:
            log.exception("The test %s failed", test_id)
            await _finish(runtime, test, "The test failed. See `perdure logs worker`.")


async def _step(runtime: Runtime, test: SkillTestRecord, case: Case, side: Side, spent: float) -> Child | None:
    if turn_id := await skill_tests.running_turn(runtime.db, test.id):
        turn = await turns.report(runtime.db, turn_id)
        if not turn.ended:
            summary = f"Replay {case.turn_id} {side.removesuffix('_version')} version {test.version}"
            return Child(TURN, turn_id, summary, turn.session, "replay")
        await runs.conclude(runtime, test, case, side, turn)
    elif test.stopping:
        await skill_tests.change_case(runtime.db, case, skipped="The test was stopped.")
    elif test.budget and spent >= test.budget * (1 - 1e-9):
        await skill_tests.change_case(runtime.db, case, skipped=REPLAY_AT_CAP.format("test"))
    else:
        try:
            await runs.start(runtime, test, case, side, test.budget and test.budget - spent)
        except UnavailableError:
            raise
        except PerdureError as error:
            await skill_tests.change_case(runtime.db, case, skipped=runtime.db.redact(str(error)))
    return None


async def _finish(runtime: Runtime, test: SkillTestRecord, error: str | None = None) -> None:
    await runs.copy_for(runtime, test).remove()
    async with runtime.db.transaction() as tx:
        if turn_id := await skill_tests.running_turn(tx, test.id):
            await sessions.remove(tx, (await turns.progress(tx, turn_id)).session_id)
        await skill_tests.finish(tx, test.id, error)
