"""The tools of MCP servers."""

import asyncio
import json
import re
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Any

from perdure.core.settings import TurnSettings
from perdure.core.settings.mcp import McpServer
from perdure.runtime.process import Runtime
from perdure.tools import registry
from perdure.tools.context import ToolContext
from perdure.tools.mcp.exchange import Exchange
from perdure.tools.mcp.links import Link, Links
from perdure.tools.mcp.results import result_of
from perdure.tools.tool import Result, Tool

if TYPE_CHECKING:
    from mcp import types

_SECOND_CHANCE_SECONDS = 3


def tools_of(link: Link, server: McpServer) -> list[Tool]:
    def wanted(name: str) -> bool:
        included = any(fnmatchcase(name, each) for each in server.include or ["*"])
        return included and not any(fnmatchcase(name, each) for each in server.exclude)

    return [_wrapped(link, server, each) for each in link.tools if wanted(each.name)]


def _wrapped(link: Link, server: McpServer, offered: "types.Tool") -> Tool:
    name = re.sub(r"[^A-Za-z0-9_]", "_", f"mcp_{link.name}_{offered.name}")
    reads = bool(offered.annotations and offered.annotations.read_only_hint)

    async def run(ctx: ToolContext, arguments: dict[str, Any]) -> Result:
        if reason := _why_ask(link.name, server, offered):
            await ctx.require_approval(f"{name} {json.dumps(arguments, ensure_ascii=False)}", reason)
        answer: types.CallToolResult = await Exchange(link, server, ctx).in_rounds(
            lambda client, carried: client.session.call_tool(offered.name, arguments, **carried), once=not reads
        )
        result = result_of(answer.content, answer.structured_content, not answer.is_error)
        return replace(result, text=link.endpoint.redact(result.text))

    about = " ".join((offered.description or "").split())[:2000]
    return Tool(
        name,
        about,
        offered.input_schema,
        run,
        f"mcp:{link.name}",
        "read" if reads else "once",
        untrusted=True,
        timeout=None,
    )


def _why_ask(name: str, server: McpServer, offered: "types.Tool") -> str | None:
    """The reason for an approval, if the tool needs one. The protocol counts a tool with no marks as destructive."""
    hints = offered.annotations
    reads = bool(hints and hints.read_only_hint)
    destroys = hints.destructive_hint if hints else None
    needed = {
        "never": False,
        "destructive": not reads and destroys is True,
        "unless-safe": not reads and destroys is not False,
        "writes": not reads,
        "always": True,
    }
    if not needed[server.approve]:
        return None
    if destroys and not reads:
        return f"may destroy something through the MCP server {name}"
    if server.approve == "unless-safe":
        return f"uses a tool that the MCP server {name} does not mark as safe"
    return f"uses the MCP server {name}"


def _links(runtime: Runtime, settings: TurnSettings) -> list[tuple[Link, McpServer]]:
    return [(runtime.shared(Links).to(name, each), each) for name, each in settings.mcp.items() if each.enabled]


async def _load(runtime: Runtime, settings: TurnSettings) -> list[Tool]:
    async def load(link: Link, server: McpServer) -> list[Tool]:
        if not link.tools:
            # A server that has failed before goes on connecting, and keeps the others waiting only a moment.
            await asyncio.wait([link.refresh()], timeout=_SECOND_CHANCE_SECONDS if link.problem else None)
        return tools_of(link, server)

    return [
        each for tools in await asyncio.gather(*(load(*pair) for pair in _links(runtime, settings))) for each in tools
    ]


def _problems(runtime: Runtime, settings: TurnSettings) -> list[str]:
    links = [link for link, _ in _links(runtime, settings)]
    return [problem for link in links for problem in (link.problem, *link.warnings) if problem]


SOURCE = registry.ToolSource(_load, "mcp_", _problems)
