"""The tools that exist, and the state of MCP servers."""

from perdure.core import settings as config
from perdure.schemas.tools import McpTrial, ToolInfo
from perdure.service.parameters import Caller
from perdure.service.routing import new_router
from perdure.tools import listing, registry

router = new_router("tools")


@router.get("/tools")
async def list_tools(caller: Caller) -> list[ToolInfo]:
    """Every tool, the user's own and those of MCP servers included."""
    return await listing.every(caller.runtime)


@router.get("/tools/problems")
async def tool_problems(caller: Caller) -> list[str]:
    """Why some tools were missing when they were last listed."""
    return registry.problems(caller.runtime, config.load(caller.runtime.home))


@router.post("/mcp/{name}/test")
async def test_server(caller: Caller, name: str) -> McpTrial:
    """Reach an MCP server as a turn would, and list its tools."""
    return await listing.try_server(caller.runtime, name)
