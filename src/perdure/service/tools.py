"""The tools that exist, and the state of MCP servers."""

import asyncio
from typing import Any

from perdure.core import settings as config
from perdure.core.errors import NotFoundError
from perdure.core.settings import Settings
from perdure.service.routing import Caller, route
from perdure.tools import mcp, registry
from perdure.tools.mcp_links import Links
from perdure.tools.tool import Tool


def _view(tool: Tool, settings: Settings) -> dict[str, Any]:
    off = set(settings.tools.disabled)
    enabled = not registry.names_of(tool) & off and not (tool.toolset == "python" and "terminal" in off)
    return dict(tool.schema()["function"]) | {"toolset": tool.toolset, "enabled": enabled, "core": tool.core}


@route("GET", "/v1/tools")
async def list_tools(caller: Caller) -> list[dict[str, Any]]:
    """Every tool, the user's own and those of MCP servers included."""
    settings = config.load(caller.runtime.home)
    found = sorted((await registry.every(caller.runtime, settings)).values(), key=lambda t: (t.toolset, t.name))
    return [_view(each, settings) for each in found]


@route("GET", "/v1/tools/problems")
async def tool_problems(caller: Caller) -> list[str]:
    """Why some tools were missing when they were last listed."""
    return registry.problems(caller.runtime, config.load(caller.runtime.home))


@route("POST", "/v1/mcp/{name}/test")
async def test_server(caller: Caller, name: str) -> dict[str, Any]:
    """Reach an MCP server as a turn would, and list its tools."""
    settings = config.load(caller.runtime.home)
    if name not in settings.mcp:
        raise NotFoundError(f"No MCP server {name!r}. `perdure mcp list` shows them.")
    link = caller.runtime.shared(Links).to(name, settings.mcp[name])
    await asyncio.shield(link.refresh())
    tools = [] if link.problem else [_view(each, settings) for each in mcp.tools_of(link, settings.mcp[name])]
    return {"name": name, "ok": not link.problem, "error": link.problem or None, "tools": tools}
