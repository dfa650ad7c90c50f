"""The resources of MCP servers."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from perdure.tools import paging
from perdure.tools.context import ToolContext
from perdure.tools.mcp.exchange import exchange_with
from perdure.tools.mcp.results import result_of
from perdure.tools.tool import Result, tool

if TYPE_CHECKING:
    from mcp import Client, types


@tool("mcp", "read", slow=True, untrusted=True, timeout=None, available=lambda turn: bool(turn.settings.mcp))
async def mcp_resources(
    ctx: ToolContext,
    server: Annotated[str, "The MCP server's name."],
    uri: Annotated[str, "The resource to read. Leave it out for a list."] = "",
) -> Result:
    """List or read the resources (files, records) that an MCP server offers."""
    exchange = await exchange_with(ctx, server, f"mcp_resources {server} {uri}")
    if uri:
        answer: types.ReadResourceResult = await exchange.in_rounds(
            lambda client, carried: client.session.read_resource(uri, **carried)
        )
        result = result_of(answer.contents)
    else:
        result = Result(await exchange.plain(lambda client: _listed(client, whole=ctx.in_script)))
    return replace(result, text=exchange.link.endpoint.redact(result.text))


async def _listed(client: "Client", whole: bool) -> str:
    if not client.server_capabilities.resources:
        return "This server offers no resources."
    page = await client.list_resources()
    resources = list(page.resources)
    while whole and page.next_cursor and page.resources:
        if len(resources) > paging.SCRIPT_ITEMS:
            raise paging.too_much(f"{paging.SCRIPT_ITEMS:,} resources")
        page = await client.list_resources(cursor=page.next_cursor)
        resources += page.resources
    lines = [f"{each.uri}  {each.description or each.name}" for each in resources]
    if page.next_cursor:
        lines.append("[The server has more.]")
    return "\n".join(lines) or "No resources."
