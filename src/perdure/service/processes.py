"""What runs or waits."""

from perdure.schemas.processes import Process, SubAgents
from perdure.schemas.turns import TurnStatus
from perdure.service.parameters import Caller, Limit, LongList, Position, Wait
from perdure.service.routing import new_router
from perdure.sessions import control
from perdure.store import processes, turns

router = new_router("processes")


@router.get("/processes")
async def unfinished(
    caller: Caller, limit: LongList = 100_000, sub_agents: bool = True, session: str | None = None
) -> list[Process]:
    """Turns, background commands and workflows that have not ended."""
    return await processes.unfinished(caller.db, caller.owner, limit, sub_agents, session)


@router.post("/commands/{command}/stop")
async def stop_command(caller: Caller, command: str, wait: Wait = 0) -> Process:
    """Kill a background command, and wait up to `wait` seconds for that. No turn is started to report its end."""
    return await control.stop_command(caller.db, caller.owner, command, wait)


@router.get("/turns/{turn}/process")
async def of_turn(caller: Caller, turn: str) -> Process:
    """A turn as `/processes` lists it, also after its end."""
    await turns.progress(caller.db, turn, caller.owner)
    return await processes.of_turn(caller.db, turn)


@router.get("/turns/{turn}/agents")
async def sub_agents(
    caller: Caller, turn: str, status: TurnStatus | None = None, offset: Position = 0, limit: Limit = 100
) -> SubAgents:
    """One page of the sub-agents that a turn has started itself."""
    await turns.progress(caller.db, turn, caller.owner)
    return await processes.sub_agents(caller.db, turn, status, offset, limit)
