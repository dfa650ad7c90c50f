"""Workflows and their events. `{workflow}` is an id or a name."""

from typing import Annotated

from pydantic import Field

from perdure.core.errors import UsageError
from perdure.jobs import triggers
from perdure.learning.skills import in_place, library
from perdure.learning.skills import workflows as carried
from perdure.schemas.workflows import NewSignal, NewWorkflow, Signal, Workflow, WorkflowDetail, WorkflowRetry
from perdure.scripts import reading, starting
from perdure.service.parameters import Caller, LongList, Wait
from perdure.service.routing import new_router
from perdure.sessions import control, following
from perdure.store import scripts

router = new_router("workflows")


@router.get("/workflows")
async def list_workflows(caller: Caller, limit: LongList = 100) -> list[Workflow]:
    """Those that have not ended first, and then the latest."""
    return await scripts.listed(caller.db, caller.owner, limit)


@router.post("/workflows")
async def start(caller: Caller, body: NewWorkflow) -> Workflow:
    """Check a script and start it. Once this answers, it is stored and will run."""
    if body.skill:
        if body.script:
            raise UsageError("Give a script or a skill, and not both.")
        places = in_place.places(caller.owner, body.directory or "", body.environment)
        await in_place.follow(caller.db, caller.owner, places)
        script = await carried.script_of(caller.db, await library.usable(caller.db, caller.owner, body.skill, places))
        body = body.model_copy(update={"script": script, "name": body.name or body.skill})
    return await starting.start(caller.runtime, caller.owner, body)


@router.get("/workflows/{workflow}")
async def show(
    caller: Caller, workflow: str, wait: Wait = 0, calls: Annotated[int, Field(ge=0, le=100_000)] = 20
) -> WorkflowDetail:
    """Where it stands, with its latest `calls`, after waiting up to `wait` seconds for it to end."""
    found = await scripts.named(caller.db, caller.owner, workflow)
    if wait and not found.ended:
        await following.wait_for_end(caller.runtime, caller.owner, found.turn, wait)
        found = await scripts.named(caller.db, caller.owner, found.workflow)
    return await reading.detail(caller.db, found, calls)


@router.post("/workflows/{workflow}/stop")
async def stop(caller: Caller, workflow: str) -> Workflow:
    """Stop it, with its commands and sub-agents."""
    found = await scripts.named(caller.db, caller.owner, workflow)
    await control.stop(caller.db, caller.owner, found.turn)
    return found


@router.post("/workflows/{workflow}/retry")
async def retry(caller: Caller, workflow: str, body: WorkflowRetry) -> Workflow:
    """Run one that has ended again. A call that has not changed gets its earlier result."""
    return await starting.retry(caller.runtime, caller.owner, workflow, body)


@router.post("/signals")
async def signal(caller: Caller, body: NewSignal) -> Signal:
    """Hand an event to whatever waits for it, now or later."""
    async with caller.db.transaction() as tx:
        return await triggers.emit(caller.runtime, tx, caller.owner, body)
