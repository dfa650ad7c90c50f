"""The curator's runs."""

from perdure.client.connection import segment
from perdure.client.modes import Mode
from perdure.client.resources.base import Resource, operation
from perdure.schemas.changes import CuratorRun


class Curator(Resource[Mode]):
    @operation
    async def start(self, *, dry_run: bool = False) -> CuratorRun:
        return await self._send(CuratorRun, "POST", "/v1/curator/runs", {"dry_run": dry_run})

    @operation
    async def get(self, run: str, *, wait: float = 0) -> CuratorRun:
        """After waiting up to `wait` seconds for it to end."""
        return await self._get(CuratorRun, f"/v1/curator/runs/{segment(run)}", wait=wait)

    @operation
    async def undo(self, run: str) -> CuratorRun:
        return await self._send(CuratorRun, "POST", f"/v1/curator/runs/{segment(run)}/undo", repeatable=True)

    @operation
    async def list(self) -> list[CuratorRun]:
        return await self._get(list[CuratorRun], "/v1/curator/runs")
