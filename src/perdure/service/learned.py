"""What was learned, a turn's review, and the outcomes of the skills that a turn used."""

from fastapi import Depends

from perdure.learning import changes, reports
from perdure.learning.skills import outcomes
from perdure.schemas.changes import Change, ChangeDetail, ChangeState, ChangeVerb, NoReview, Review
from perdure.schemas.skills import SkillUse, Verdict
from perdure.service.parameters import Caller, LongList, RowId, Wait, take_in_edits
from perdure.service.routing import new_router
from perdure.store import changes as log
from perdure.store import skills, turns

router = new_router("learned")
router.dependencies.append(Depends(take_in_edits))


@router.get("/learned")
async def list_changes(caller: Caller, limit: LongList = 50, state: ChangeState | None = None) -> list[Change]:
    """Changes to memory and skills, the latest first, each with its reason and the command that undoes it."""
    return [change.public() for change in await log.recent(caller.db, caller.owner, limit, state)]


@router.get("/learned/{change}")
async def show_change(caller: Caller, change: RowId) -> ChangeDetail:
    """One change, with the difference that it makes to a skill."""
    return await reports.of_change(caller.db, caller.owner, change)


@router.post("/learned/{change}/{verb}")
async def decide_change(caller: Caller, change: RowId, verb: ChangeVerb) -> Change:
    """Approve, reject or undo a change. Doing so twice does no harm."""
    async with caller.db.transaction() as tx:
        decided = await changes.decide(tx, caller.owner, change, verb)
    return decided.public()


@router.get("/turns/{turn}/review")
async def show_review(caller: Caller, turn: str, wait: Wait = 0) -> Review | NoReview:
    """A turn's review and its changes. The status is `none` if it has none.

    With `wait`, a review that has not begun starts now, and has that many seconds to end.
    """
    progress = await turns.progress(caller.db, turn, caller.owner)
    if not progress.finished_at:
        return NoReview(status="queued")
    return await reports.of_review(caller.runtime, await caller.runtime.turn(turn), wait)


@router.get("/turns/{turn}/skills")
async def skills_used(caller: Caller, turn: str) -> list[SkillUse]:
    """The skills that a turn was shown, and how each fared."""
    await turns.progress(caller.db, turn, caller.owner)
    return [*await skills.uses_in(caller.db, turn)]


@router.post("/turns/{turn}/outcome")
async def report_outcome(caller: Caller, turn: str, body: Verdict) -> list[SkillUse]:
    """A checker's verdict on a turn, for the skills that it used. It overrules exit codes and corrections."""
    await turns.progress(caller.db, turn, caller.owner)
    async with caller.db.transaction() as tx:
        await outcomes.from_checker(tx, await turns.get(tx, turn), body.ok)
    return await skills_used(caller, turn)
