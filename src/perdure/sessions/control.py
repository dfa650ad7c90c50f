"""What a user does to turns: submit one, stop one, and decide what one waits for."""

import asyncio
import time

from perdure.core.disk import require_room
from perdure.core.errors import DiskFullError, UsageError
from perdure.runtime import intake
from perdure.runtime.process import Runtime
from perdure.schemas.approvals import Approval, ApprovalState, Decision
from perdure.schemas.messages import StoredMessage
from perdure.schemas.processes import Process
from perdure.schemas.submission import Image, Submission
from perdure.schemas.turns import ENDED, Turn
from perdure.sessions import editing, following
from perdure.store import approval_rules, approvals, commands, processes, turns
from perdure.store.database import Database, Query


async def submit(runtime: Runtime, owner: str, submission: Submission, key: str | None) -> Turn:
    submission = await _checked(runtime.db, owner, submission, key)
    async with runtime.db.transaction() as tx:
        # Postgres may still find room for a message that Temporal has none to work on.
        try:
            require_room(runtime.home)
        except DiskFullError:
            if not (submission.key and await turns.with_key(tx, owner, submission.key)):
                raise
        turn = await intake.submit(runtime, tx, owner, submission)
        return await turns.report(tx, turn.id)


async def retry(runtime: Runtime, owner: str, session_id: str, submission: Submission, key: str | None) -> Turn:
    submission = await _checked(runtime.db, owner, submission, key)
    async with runtime.db.transaction() as tx:
        if submission.key and (known := await turns.with_key(tx, owner, submission.key)):
            return await turns.report(tx, known.id)
        last = await editing.take_back(tx, owner, session_id)
        turn = await intake.submit(runtime, tx, owner, await _in_place_of(tx, last, submission))
        return await turns.report(tx, turn.id)


async def _checked(db: Query, owner: str, submission: Submission, key: str | None) -> Submission:
    """The submission under the request's key, once it is known to refer to no one else's turn."""
    if submission.profile.extends:
        await turns.progress(db, submission.profile.extends, owner)
    return submission.model_copy(update={"key": key or submission.key})


async def _in_place_of(db: Query, last: StoredMessage, submission: Submission) -> Submission:
    """What the submission leaves out is as it was in the message that it replaces."""
    again = submission.model_copy(deep=True, update={"session": last["session_id"]})
    if not again.text:
        again.text = last["content"]
        again.images = [Image.model_validate(image) for image in last["images"]]
    if last["turn_id"]:
        before = await turns.get(db, last["turn_id"])
        again.profile.extra.skills = again.profile.extra.skills or before.profile.extra.skills
        again.environment = again.environment or before.environment
    return again


async def stop(db: Database, owner: str, turn_id: str) -> Turn:
    turn = await following.answering(db, owner, turn_id)
    async with db.transaction() as tx:
        if turn.status in ("running", "waiting"):  # what was meant to steer it must not run in its place
            for steering in await turns.steering(tx, turn.session_id):
                await turns.request_stop(tx, steering.id)
        await turns.request_stop(tx, turn.id)
    return await turns.report(db, turn.id)


async def stop_command(db: Database, owner: str, command_id: str, seconds: float) -> Process:
    """Returns once it has ended, or after `seconds`."""
    deadline = time.monotonic() + seconds
    await processes.of_command(db, owner, command_id)
    await commands.request_stop(db, [command_id])
    while True:
        command = await processes.of_command(db, owner, command_id)
        if command.status in ENDED or time.monotonic() >= deadline:
            return command
        await asyncio.sleep(0.1)


async def decide(db: Database, owner: str, reference: str, decision: Decision) -> Approval:
    """`reference` is the id of an approval, or of a turn that waits for just one."""
    of_turn = [approval.id for approval in await approvals.pending(db, owner) if approval.turn == reference]
    if len(of_turn) == 1:
        reference = of_turn[0]
    state: ApprovalState = "approved" if decision.approve else "denied"
    async with db.transaction() as tx:
        decided = await approvals.decide(tx, owner, reference, state, decision.answer)
        if decision.always:
            if decided.kind != "approval" or not decision.approve:
                raise UsageError("Only a risky action can be allowed for good. Nothing was decided.")
            await approval_rules.add_for(tx, decided)
        return decided
