"""Running the curator, reading its reports, and undoing a run."""

from perdure.learning import curator, curator_runs, reports
from perdure.learning.skills import own_skills
from perdure.schemas.changes import Change, CuratorRun, NewCuratorRun
from perdure.schemas.skills import SkillMerge
from perdure.service.parameters import Caller, Wait
from perdure.service.routing import new_router
from perdure.store import curator as runs

router = new_router("curator")


@router.post("/curator/runs")
async def start_run(caller: Caller, body: NewCuratorRun) -> CuratorRun:
    """Have the curator run now."""
    return await reports.of_curator_run(
        caller.db, await curator_runs.request(caller.runtime, caller.owner, body.dry_run)
    )


@router.get("/curator/runs")
async def list_runs(caller: Caller) -> list[CuratorRun]:
    """The latest runs."""
    return [await reports.of_curator_run(caller.db, run) for run in await runs.recent(caller.db, caller.owner)]


@router.get("/curator/runs/{run}")
async def show_run(caller: Caller, run: str, wait: Wait = 0) -> CuratorRun:
    """A run's report, after waiting up to `wait` seconds for it to end."""
    found = await curator_runs.wait_for_end(caller.runtime, caller.owner, run, wait)
    return await reports.of_curator_run(caller.db, found)


@router.post("/curator/runs/{run}/undo")
async def undo_run(caller: Caller, run: str) -> CuratorRun:
    """Undo all of a run, or none of it if something has changed again since."""
    found = await runs.get(caller.db, run, caller.owner)
    async with caller.db.transaction() as tx:
        await curator.undo(tx, caller.owner, run)
    return await reports.of_curator_run(caller.db, found)


@router.post("/skills/merge")
async def merge_skills(caller: Caller, body: SkillMerge) -> Change:
    """Fold one skill into another, on the owner's word."""
    return await own_skills.merge(caller.db, caller.owner, body.skill, body.into)
