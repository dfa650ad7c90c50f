"""Batches of prompts, and their rewards."""

from perdure.client.connection import segment
from perdure.client.modes import Mode
from perdure.client.resources.base import Resource, operation
from perdure.schemas.batches import Batch, BatchProgress, Reward, Trajectory


class Batches(Resource[Mode]):
    @operation
    async def start(self, batch: Batch) -> BatchProgress:
        """Queue every item, or find the batch that an equal request started."""
        return await self._send(BatchProgress, "POST", "/v1/batches", batch, repeatable=True)

    @operation
    async def get(self, batch: str) -> BatchProgress:
        return await self._get(BatchProgress, f"/v1/batches/{segment(batch)}")

    @operation
    async def stop(self, batch: str) -> BatchProgress:
        return await self._send(BatchProgress, "POST", f"/v1/batches/{segment(batch)}/stop", repeatable=True)

    @operation
    async def trajectories(self, batch: str, offset: int = 0) -> list[Trajectory]:
        """Up to a hundred, in the order of their prompts."""
        return await self._get(list[Trajectory], f"/v1/batches/{segment(batch)}/trajectories", offset=offset)

    @operation
    async def reward(self, turn: str) -> Reward | None:
        """What a turn's checker gave, if it has run."""
        found = await self._connection.get(f"/v1/turns/{segment(turn)}/reward")
        return Reward.model_validate(found) if found else None

    @operation
    async def list(self) -> list[BatchProgress]:
        return await self._get(list[BatchProgress], "/v1/batches")
