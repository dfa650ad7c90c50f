"""Tools and MCP servers, as a user is shown them."""

import asyncio

from perdure.core import settings as config
from perdure.core.errors import NotFoundError
from perdure.core.settings import TurnSettings
from perdure.runtime.process import Runtime
from perdure.schemas.tools import McpTrial, ToolInfo
from perdure.tools import mcp, registry
from perdure.tools.mcp_links import Links
from perdure.tools.tool import Tool


async def every(runtime: Runtime) -> list[ToolInfo]:
    settings = config.load(runtime.home)
    tools = await registry.every(runtime, settings)
    return [_described(tool, settings) for tool in sorted(tools.values(), key=lambda tool: (tool.toolset, tool.name))]


async def try_server(runtime: Runtime, name: str) -> McpTrial:
    settings = config.load(runtime.home)
    if name not in settings.mcp:
        raise NotFoundError(f"No MCP server {name!r}. `perdure mcp list` shows them.")
    link = runtime.shared(Links).to(name, settings.mcp[name])
    await asyncio.shield(link.refresh())
    if link.problem:
        return McpTrial(name=name, ok=False, error=link.problem, tools=[])
    tools = [_described(tool, settings) for tool in mcp.tools_of(link, settings.mcp[name])]
    return McpTrial(name=name, ok=True, error=None, tools=tools)


def _described(tool: Tool, settings: TurnSettings) -> ToolInfo:
    disabled = set(settings.tools.disabled)
    if "terminal" in disabled and tool.toolset == "python":
        disabled.add(tool.toolset)
    return ToolInfo(
        name=tool.name,
        description=tool.description,
        parameters=tool.parameters,
        toolset=tool.toolset,
        enabled=not registry.names_of(tool) & disabled,
        core=tool.core,
    )
