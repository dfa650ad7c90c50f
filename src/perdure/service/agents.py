"""The tree of sub-agents."""

from perdure.schemas.sessions import AgentTurn
from perdure.service.parameters import Caller
from perdure.service.routing import new_router
from perdure.sessions import reading

router = new_router("agents")


@router.get("/agents")
async def agents(caller: Caller, turn: str | None = None, session: str | None = None) -> list[AgentTurn]:
    """Turns with their sub-agents, each parent before its children: those at work, or else the latest."""
    return await reading.agent_tree(caller.db, caller.owner, turn, session)
