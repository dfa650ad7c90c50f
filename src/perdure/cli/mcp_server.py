"""Perdure as an MCP server. It offers no way to approve a risky action: that stays with the owner."""

import json
from collections.abc import Awaitable
from typing import Annotated

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import Field

from perdure import __version__
from perdure.cli.output import json_form
from perdure.client import Client, Turn
from perdure.core.errors import PerdureError

Wait = Annotated[float, Field(ge=0, le=300, description="Seconds to wait for the task to end.")]
_READS = ToolAnnotations(read_only_hint=True)


async def _answer(request: Awaitable[object]) -> str:
    try:
        return json.dumps(await request, ensure_ascii=False, default=json_form)
    except PerdureError as error:
        raise ToolError(str(error)) from None


def build(client: Client, read_only: bool) -> MCPServer:
    server = MCPServer("perdure", version=__version__, log_level="WARNING")
    reading = server.tool(annotations=_READS, structured_output=False)

    @reading
    async def search_sessions(query: str, limit: Annotated[int, Field(ge=1, le=100)] = 10) -> str:
        """Search the user's past conversations with Perdure. The best matches come first."""
        return await _answer(client.search.find(query, limit=limit))

    @reading
    async def list_memory() -> str:
        """List the facts that Perdure remembers about the user and their work."""
        return await _answer(client.memory.list())

    @reading
    async def list_skills() -> str:
        """List Perdure's skills: written procedures, each with a name and a description."""
        return await _answer(client.skills.list_with_invalid())

    @reading
    async def read_skill(name: str) -> str:
        """Read one skill."""
        return await _answer(client.skills.get(name))

    @reading
    async def get_task(turn: str, wait: Wait = 0) -> str:
        """Show a task's status and reply. The status `waiting` means that the user must approve something."""
        return await _answer(client.wait(turn, wait))

    if read_only:
        return server

    @server.tool(structured_output=False)
    async def start_task(text: str, session: str | None = None, wait: Wait = 30) -> str:
        """Give Perdure a task, in a new session or an earlier one. It goes on if you disconnect; see get_task."""

        async def started() -> Turn:
            turn = await client.submit(text, session=session, source="mcp", profile={"attended": False})
            return await client.wait(turn.turn, wait)

        return await _answer(started())

    @server.tool(structured_output=False)
    async def stop_task(turn: str) -> str:
        """Stop a task, with its commands and sub-agents."""
        return await _answer(client.stop(turn))

    return server


async def serve_stdio(read_only: bool) -> None:
    async with Client() as client:
        await build(client, read_only).run_stdio_async()
