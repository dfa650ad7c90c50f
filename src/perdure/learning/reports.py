"""What the owner is shown of a change, a review and a curator's run."""

import time

from perdure.learning.reviews import queueing
from perdure.learning.skills import versions
from perdure.runtime.process import Runtime
from perdure.schemas.changes import ChangeDetail, CuratorRun, NoReview, Review
from perdure.sessions import following
from perdure.store import changes, reviews, skills
from perdure.store.curator import RunRecord
from perdure.store.database import Query
from perdure.store.turn_records import TurnRecord


async def of_change(db: Query, owner: str, change_id: int) -> ChangeDetail:
    change = await changes.get(db, owner, change_id)
    diffs = []
    for edit in change.edits:
        if "version" not in edit.after:
            continue
        is_new = edit.before.get("state") == "inactive"
        old = None if is_new else edit.before["version"]
        difference = await versions.difference(db, await skills.get(db, edit.id), old, edit.after["version"])
        diffs.append(difference.diff)
    return ChangeDetail.of(change.public(), diff="\n".join(diffs))


async def of_review(runtime: Runtime, turn: TurnRecord, wait: float) -> Review | NoReview:
    """Of the review's last stage, with the changes of all."""
    deadline = time.monotonic() + wait
    if wait:
        await queueing.start_for(runtime, turn, "a request for it")
    if await reviews.is_waiting(runtime.db, turn.id):
        return NoReview(status="queued")
    stages: list[str] = []
    latest = None
    while stages != (stages := await reviews.stages_of(runtime.db, turn, queueing.key(turn.id))) and stages:
        latest = await following.wait_for_end(runtime, turn.owner, stages[-1], deadline - time.monotonic())
    if not latest:
        return NoReview(status="none")

    made = [change for stage in stages for change in reversed(await changes.recent(runtime.db, turn.owner, turn=stage))]
    origin = (await runtime.turn(latest.turn)).profile.extra.review
    return Review(**vars(latest), why=origin.why if origin else "", changes=[change.public() for change in made])


async def of_curator_run(db: Query, run: RunRecord) -> CuratorRun:
    status = "running"
    if run.error:
        status = "failed"
    elif run.finished_at:
        status = "completed"
    made = await changes.recent(db, run.owner, run=run.id)
    return CuratorRun.of(run, status=status, changes=run.plan or [change.public() for change in reversed(made)])
