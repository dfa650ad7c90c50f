"""Takes a session's files and conversation back to before a turn, and undoes that.

The files come first. A rewind that is cut short has hidden nothing, and running it again finishes it.
"""

from perdure.checkpoints import history, restoring
from perdure.checkpoints.restoring import Plan
from perdure.core.errors import ConflictError, NotFoundError
from perdure.runtime.process import Runtime
from perdure.schemas.checkpoints import NewRewind, Rewind, UndoRewind
from perdure.sessions import editing
from perdure.store import checkpoints, turns
from perdure.store.checkpoints import Checkpoint, ShownTurn


async def rewind(runtime: Runtime, owner: str, session_id: str, wanted: NewRewind) -> Rewind:
    async with runtime.db.transaction() as tx:
        session = await editing.lock_idle(tx, owner, session_id)
        await checkpoints.allow_for_files(tx)
        turn = _chosen(await checkpoints.shown_turns(tx, session_id), wanted.to)
        reverted = await checkpoints.standing(tx, session_id, turn.number)
        report = Rewind(session=session_id, turn=turn.id, text=turn.text)
        plans = await _plans(runtime, owner, reverted, wanted.force, report)
        if wanted.dry_run:
            return report

        own = {}
        for plan in plans:
            sandbox = plan.workspace.runner.sandbox.spec.name
            checkpoint = await checkpoints.begin_for_rewind(runtime.db, session_id, sandbox, *plan.now)
            await restoring.carry_out(plan)
            own[checkpoint.id] = await plan.workspace.snapshot()
        record = await checkpoints.add_rewind(tx, session_id, turn, reverted)
        for checkpoint_id, after in own.items():
            await checkpoints.end(tx, checkpoint_id, after.tree, made_by=record.id)
        await editing.revise_from(tx, session, turn.first_message)
    return report


async def undo(runtime: Runtime, owner: str, session_id: str, wanted: UndoRewind) -> Rewind:
    async with runtime.db.transaction() as tx:
        session = await editing.lock_idle(tx, owner, session_id)
        await checkpoints.allow_for_files(tx)
        record = await checkpoints.latest_rewind(tx, session_id)
        if not record:
            raise ConflictError("This session has no rewind to undo.")
        first_hidden = min(record.hidden)
        if any(turn.first_message > first_hidden for turn in await checkpoints.shown_turns(tx, session_id)):
            raise ConflictError("The session has gone on since its last rewind, so that cannot be undone any more.")
        turn = await turns.get(tx, record.turn_id)
        report = Rewind(session=session_id, turn=turn.id, text=turn.text[:1000])
        plans = await _plans(runtime, owner, await checkpoints.made_by(tx, record.id), wanted.force, report)
        if wanted.dry_run:
            return report

        for plan in plans:
            await restoring.carry_out(plan)
        await checkpoints.remove_rewind(tx, record)
        await editing.revise_from(tx, session, first_hidden)
    return report


def _chosen(shown: list[ShownTurn], reference: str | None) -> ShownTurn:
    if not shown:
        raise ConflictError("This session has no turn to take back.")
    if not reference:
        return shown[-1]
    for turn in shown:
        if reference in (turn.id, str(turn.number), f"t{turn.number}"):
            return turn
    latest = ", ".join(turn.id for turn in shown[-5:])
    raise NotFoundError(f"This session has no turn {reference!r} to take back. Its latest are {latest}.")


async def _plans(runtime: Runtime, owner: str, reverted: list[Checkpoint], force: bool, report: Rewind) -> list[Plan]:
    """They are described in `report`."""
    plans = []
    for each in await history.of_each_sandbox(runtime, owner, reverted, report.notes):
        plan = await restoring.plan(each, force)
        report.restored.extend(history.shown(list(plan.restored)))
        report.removed.extend(history.shown(plan.removed))
        report.kept.extend(history.shown(plan.kept))
        plans.append(plan)
    return plans
