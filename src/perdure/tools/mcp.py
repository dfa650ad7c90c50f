"""The tools and resources of MCP servers. A server's tool is called mcp_SERVER_TOOL, in the toolset mcp:SERVER."""

import asyncio
import json
import re
from collections.abc import Awaitable, Sequence
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

from perdure.core.settings import TurnSettings
from perdure.core.settings.mcp import McpServer
from perdure.core.settings.section import suggest
from perdure.runtime.process import Runtime
from perdure.tools import paging, registry
from perdure.tools.builtin.documents import MAX_IMAGE_BYTES
from perdure.tools.context import ToolContext
from perdure.tools.mcp_links import Link, Links, cause
from perdure.tools.tool import Result, Tool, ToolError, tool

if TYPE_CHECKING:
    from mcp import types

T = TypeVar("T")
_SECOND_CHANCE_SECONDS = 3
_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")


def tools_of(link: Link, server: McpServer) -> list[Tool]:
    def wanted(name: str) -> bool:
        included = any(fnmatchcase(name, each) for each in server.include or ["*"])
        return included and not any(fnmatchcase(name, each) for each in server.exclude)

    return [_wrapped(link, server, each) for each in link.tools if wanted(each.name)]


def _wrapped(link: Link, server: McpServer, offered: "types.Tool") -> Tool:
    name = re.sub(r"[^A-Za-z0-9_]", "_", f"mcp_{link.name}_{offered.name}")
    hints = offered.annotations
    reads = bool(hints and hints.read_only_hint)
    destroys = bool(hints and hints.destructive_hint) and not reads
    risky = {"never": False, "destructive": destroys, "writes": not reads, "always": True}[server.approve]

    async def run(ctx: ToolContext, arguments: dict[str, Any]) -> Result:
        if risky:
            reason = f"{'may destroy something through' if destroys else 'uses'} the MCP server {link.name}"
            await ctx.require_approval(f"{name} {json.dumps(arguments, ensure_ascii=False)}", reason)
        async with link.use() as client:
            if not reads:
                await ctx.begin_once()
            answer = await _awaited(link, server, client.call_tool(offered.name, arguments))
        return _result(answer.content, answer.structured_content, not answer.is_error)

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


async def _awaited(link: Link, server: McpServer, request: Awaitable[T]) -> T:
    from mcp import ConnectionClosedError, MCPError

    try:
        async with asyncio.timeout(server.timeout):
            return await request
    except Exception as error:
        refused = isinstance(error, MCPError) and not isinstance(error, ConnectionClosedError)
        outcome = "" if refused else " The outcome is unknown, and the call was not repeated."
        raise ToolError(f"The MCP server {link.name} failed: {cause(error).rstrip('.')}.{outcome}") from None


def _result(blocks: Sequence[Any], structured: Any = None, ok: bool = True) -> Result:
    texts = []
    images = []
    for block in (getattr(each, "resource", each) for each in blocks):
        data = getattr(block, "data", None) or getattr(block, "blob", "")
        if hasattr(block, "text"):
            texts.append(block.text)
        elif block.mime_type in _IMAGE_TYPES and 0 < len(data) <= MAX_IMAGE_BYTES * 4 // 3:
            images.append({"media_type": block.mime_type, "data": data})
        else:
            texts.append(f"[Not shown: {getattr(block, 'uri', 'data')} of type {block.mime_type or 'unknown'}]")
    if not texts and structured is not None:
        texts.append(json.dumps(structured, ensure_ascii=False))
    return Result("\n".join(texts) or ("An image follows." if images else "[No output.]"), ok, images=images[:20])


@tool("mcp", "read", slow=True, untrusted=True, timeout=None, available=lambda turn: bool(turn.settings.mcp))
async def mcp_resources(
    ctx: ToolContext, server: str, uri: Annotated[str, "The resource to read. Leave it out for a list."] = ""
) -> str | Result:
    """List or read the resources (files, records) that an MCP server offers."""
    off = {*ctx.turn.settings.tools.disabled, *ctx.turn.profile.without}
    known = {name: each for name, each in ctx.turn.settings.mcp.items() if each.enabled and f"mcp:{name}" not in off}
    if server not in known:
        raise ToolError(f"There is no MCP server {server!r}; {suggest(server, list(known))}")
    settings = known[server]
    link = ctx.runtime.shared(Links).to(server, settings)
    if settings.approve == "always":
        await ctx.require_approval(f"mcp_resources {server} {uri}", f"uses the MCP server {server}")
    async with link.use() as client:
        if uri:
            return _result((await _awaited(link, settings, client.read_resource(uri))).contents)
        if not client.server_capabilities.resources:
            return "This server offers no resources."
        page = await _awaited(link, settings, client.list_resources())
        resources = list(page.resources)
        while ctx.in_script and page.next_cursor and page.resources:
            if len(resources) > paging.SCRIPT_ITEMS:
                raise paging.too_much(f"{paging.SCRIPT_ITEMS:,} resources")
            page = await _awaited(link, settings, client.list_resources(cursor=page.next_cursor))
            resources += page.resources
    lines = [f"{each.uri}  {each.description or each.name}" for each in resources]
    return "\n".join(lines + ["[The server has more.]"] * bool(page.next_cursor)) or "No resources."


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
    return [link.problem for link, _ in _links(runtime, settings) if link.problem]


SOURCE = registry.ToolSource(_load, "mcp_", _problems)
