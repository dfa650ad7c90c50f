"""Tools and MCP servers."""

from perdure.client.connection import segment
from perdure.client.modes import Mode
from perdure.client.resources.base import Resource, operation
from perdure.schemas.tools import McpMessage, McpPrompts, McpTrial, ToolInfo


class Tools(Resource[Mode]):
    @operation
    async def problems(self) -> list[str]:
        """Why some tools were missing when they were last listed."""
        return await self._get(list[str], "/v1/tools/problems")

    @operation
    async def test_mcp_server(self, name: str) -> McpTrial:
        return await self._send(McpTrial, "POST", f"/v1/mcp/{segment(name)}/test", repeatable=True)

    @operation
    async def mcp_prompts(self, server: str | None = None) -> McpPrompts:
        return await self._get(McpPrompts, "/v1/mcp/prompts", server=server)

    @operation
    async def mcp_prompt(self, server: str, prompt: str, arguments: dict[str, str] | None = None) -> McpMessage:
        """A server's prompt, filled in and ready to submit."""
        body = {"prompt": prompt, "arguments": arguments or {}}
        return await self._send(McpMessage, "POST", f"/v1/mcp/{segment(server)}/prompt", body, repeatable=True)

    @operation
    async def list(self) -> list[ToolInfo]:
        return await self._get(list[ToolInfo], "/v1/tools")
