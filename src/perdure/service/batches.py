"""Batches of prompts, and sessions as trajectories."""

from perdure.schemas.batches import Batch, BatchProgress, Reward, Trajectory
from perdure.service.parameters import Caller, Offset
from perdure.service.routing import new_router
from perdure.sessions import batches, trajectories
from perdure.store import fanouts, rewards, turns

router = new_router("batches")


@router.post("/batches")
async def start(caller: Caller, body: Batch) -> BatchProgress:
    """Queue every item as a turn, or find the batch that an equal request started."""
    return await batches.start(caller.runtime, caller.owner, body)


@router.get("/batches")
async def listed(caller: Caller) -> list[BatchProgress]:
    """Batches with their progress, the latest first."""
    return await fanouts.listed(caller.db, caller.owner, "batch")


@router.get("/batches/{batch}")
async def show(caller: Caller, batch: str) -> BatchProgress:
    """A batch's progress."""
    return await batches.progress(caller.db, caller.owner, batch)


@router.post("/batches/{batch}/stop")
async def stop(caller: Caller, batch: str) -> BatchProgress:
    """Cancel the items that have not ended."""
    return await batches.stop(caller.db, caller.owner, batch)


@router.get("/batches/{batch}/trajectories")
async def results(caller: Caller, batch: str, offset: Offset = 0) -> list[Trajectory]:
    """Up to a hundred items' trajectories, in the order of their prompts."""
    return [caller.exported(each) for each in await trajectories.of_batch(caller.runtime, caller.owner, batch, offset)]


@router.get("/sessions/{session}/trajectory")
async def trajectory(caller: Caller, session: str) -> Trajectory:
    """A whole session as OpenAI messages, compacted ones included, with its tools, outcome and reward."""
    return caller.exported(await trajectories.of_session(caller.runtime, caller.owner, session))


@router.get("/turns/{turn}/reward")
async def reward(caller: Caller, turn: str) -> Reward | None:
    """What the turn's checker gave and printed, if it has run."""
    await turns.progress(caller.db, turn, caller.owner)
    return await rewards.of_turn(caller.db, turn)
