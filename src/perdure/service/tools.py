"""The tools that exist, and the state of MCP servers."""

from perdure.core import settings as config
from perdure.schemas.tools import McpMessage, McpPromptRequest, McpPrompts, McpTrial, ToolInfo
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


@router.get("/mcp/prompts")
async def list_mcp_prompts(caller: Caller, server: str | None = None) -> McpPrompts:
    """The prompts of one MCP server, or of all that are enabled."""
    return caller.exported(await listing.server_prompts(caller.runtime, server))


@router.post("/mcp/{name}/prompt")
async def get_mcp_prompt(caller: Caller, name: str, body: McpPromptRequest) -> McpMessage:
    """Have an MCP server fill in a prompt. Nothing is sent to the model."""
    return await listing.filled_prompt(caller.runtime, name, body)
