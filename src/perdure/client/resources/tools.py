"""Tools and MCP servers."""

from perdure.client.connection import segment
from perdure.client.modes import Mode
from perdure.client.resources.base import Resource, operation
from perdure.schemas.tools import McpTrial, ToolInfo


class Tools(Resource[Mode]):
    @operation
    async def problems(self) -> list[str]:
        """Why some tools were missing when they were last listed."""
        return await self._get(list[str], "/v1/tools/problems")

    @operation
    async def test_mcp_server(self, name: str) -> McpTrial:
        return await self._send(McpTrial, "POST", f"/v1/mcp/{segment(name)}/test", repeatable=True)

    @operation
    async def list(self) -> list[ToolInfo]:
        return await self._get(list[ToolInfo], "/v1/tools")
