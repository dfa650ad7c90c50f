"""What Cancel and Terminate in Temporal mean for the rows. Unless these say so, the work would be started again."""

from contextlib import suppress
from datetime import datetime

from perdure.core import workflow_names as names
from perdure.core.errors import NotFoundError
from perdure.learning.replays import testing
from perdure.runtime.process import Runtime
from perdure.store import commands, compactions, curator, fanouts, skill_tests, turns

_STOPPED = "It was stopped in Temporal."


async def stop_work(runtime: Runtime, workflow: str, subject: str, moment: datetime) -> None:
    """Stop what a workflow was at work on at that moment. Upkeep is left to run again while it is due."""
    db = runtime.db
    with suppress(NotFoundError):
        match workflow:
            case names.TURN:
                await stop_turn(runtime, subject)
            case names.CONVERSATION:
                for turn_id in await turns.unfinished_since(db, subject, moment):
                    await stop_turn(runtime, turn_id)
            case names.FANOUT:
                for member in reversed(await fanouts.members(db, subject, unfinished=True)):
                    await stop_turn(runtime, member.id)
            case names.WATCH:
                await commands.request_stop(db, [subject])
            case names.SKILL_TEST:
                await _stop_test(runtime, subject)
            case names.CURATOR:
                await _stop_curator(runtime, subject)
            case names.CURATION:
                for run_id in await curator.unfinished(db):
                    if (await curator.get(db, run_id)).created_at <= moment:
                        await _stop_curator(runtime, run_id)
            case names.COMPACTION:
                compaction = await compactions.find(db, int(subject))
                if compaction and not compaction.finished_at:
                    await compactions.finish(db, compaction.id, 0, _STOPPED)


async def stop_turn(runtime: Runtime, turn_id: str) -> None:
    """With its background commands, whose ends would otherwise set the agent to work again."""
    async with runtime.db.transaction() as tx:
        await turns.request_stop(tx, turn_id)
        await commands.request_stop(tx, await commands.watched_for(tx, turn_id))


async def _stop_test(runtime: Runtime, test_id: str) -> None:
    test = await skill_tests.get(runtime.db, test_id)
    if not test.finished_at:
        await testing.stop(runtime, test.owner, test_id)


async def _stop_curator(runtime: Runtime, run_id: str) -> None:
    for test in await skill_tests.of_run(runtime.db, run_id):
        await _stop_test(runtime, test.id)
    async with runtime.db.transaction() as tx:
        await curator.finish(tx, run_id, [], _STOPPED)
