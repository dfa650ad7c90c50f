"""What the owner is shown of a change, a review and a curator's run."""

from perdure.learning.skills import versions
from perdure.runtime.process import Runtime
from perdure.schemas.changes import ChangeDetail, CuratorRun, Review
from perdure.schemas.turns import Turn
from perdure.store import changes, skills
from perdure.store.curator import RunRecord
from perdure.store.database import Query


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


async def of_review(runtime: Runtime, review: Turn) -> Review:
    record = await runtime.turn(review.turn)
    origin = record.profile.extra.review
    made = await changes.recent(runtime.db, record.owner, turn=review.turn)
    return Review(
        **vars(review), why=origin.why if origin else "", changes=[change.public() for change in reversed(made)]
    )


async def of_curator_run(db: Query, run: RunRecord) -> CuratorRun:
    status = "running"
    if run.error:
        status = "failed"
    elif run.finished_at:
        status = "completed"
    made = await changes.recent(db, run.owner, run=run.id)
    return CuratorRun.of(run, status=status, changes=run.plan or [change.public() for change in reversed(made)])
