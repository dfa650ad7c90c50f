"""What runs or waits."""

from perdure.client.connection import segment
from perdure.client.modes import Mode
from perdure.client.resources.base import Resource, operation
from perdure.schemas.processes import Process, SubAgents
from perdure.schemas.turns import TurnStatus


class Processes(Resource[Mode]):
    @operation
    async def of_turn(self, turn: str) -> Process:
        return await self._get(Process, f"/v1/turns/{segment(turn)}/process")

    @operation
    async def stop_command(self, command: str, timeout: float = 30) -> Process:
        """A background command once it has been killed, or as it stands after `timeout` seconds."""
        path = f"/v1/commands/{segment(command)}/stop"
        return await self._send(Process, "POST", path, query={"wait": timeout}, repeatable=True)

    @operation
    async def sub_agents(
        self, turn: str, *, status: TurnStatus | None = None, offset: int = 0, limit: int = 100
    ) -> SubAgents:
        return await self._get(
            SubAgents, f"/v1/turns/{segment(turn)}/agents", status=status, offset=offset, limit=limit
        )

    @operation
    async def list(
        self, *, limit: int | None = None, sub_agents: bool = True, session: str | None = None
    ) -> list[Process]:
        """The oldest first, with sub-agents after all else."""
        return await self._get(list[Process], "/v1/processes", limit=limit, sub_agents=sub_agents, session=session)
