"""The prompts of MCP servers: templates that a server fills in."""

import json
from typing import TYPE_CHECKING, Annotated

from perdure.core.settings.section import suggest
from perdure.core.text import one_line
from perdure.schemas.tools import McpPrompt, McpPromptArgument
from perdure.tools.context import ToolContext
from perdure.tools.mcp.exchange import Exchange, exchange_with
from perdure.tools.mcp.results import MAX_IMAGES, result_of
from perdure.tools.tool import Result, ToolError, tool

if TYPE_CHECKING:
    from mcp import Client, types

MAX_PROMPTS = 1000


@tool("mcp", "read", slow=True, untrusted=True, timeout=None, available=lambda turn: bool(turn.settings.mcp))
async def mcp_prompts(
    ctx: ToolContext,
    server: Annotated[str, "The MCP server's name."],
    name: Annotated[str, "The prompt to get. Leave it out for a list."] = "",
    arguments: Annotated[dict[str, str | int | float | bool] | None, "The prompt's arguments, by name."] = None,
) -> str | Result:
    """List or get the prompts (ready-made instructions for a task) that an MCP server offers."""
    texts = {key: value if isinstance(value, str) else json.dumps(value) for key, value in (arguments or {}).items()}
    exchange = await exchange_with(ctx, server, f"mcp_prompts {server} {name} {json.dumps(texts, ensure_ascii=False)}")
    if name:
        return await filled(exchange, name, texts)
    return "\n".join(map(_described, await offered(exchange))) or "This server offers no prompts."


async def offered(exchange: Exchange) -> list[McpPrompt]:
    return [
        McpPrompt(
            server=exchange.link.name,
            name=prompt.name,
            description=one_line(prompt.description or "", 500),
            arguments=[_argument(each) for each in prompt.arguments or []],
        )
        for prompt in await exchange.plain(_listed)
    ]


async def filled(exchange: Exchange, name: str, arguments: dict[str, str]) -> Result:
    """A prompt as one text. If it is a dialogue, each part says who speaks."""
    _check(exchange.link.name, await offered(exchange), name, arguments)
    answer: types.GetPromptResult = await exchange.in_rounds(
        lambda client, carried: client.session.get_prompt(name, arguments, **carried)
    )
    is_dialogue = any(message.role != "user" for message in answer.messages)
    texts = []
    images = []
    for message in answer.messages:
        part = result_of([message.content])
        texts.append(f"{message.role.capitalize()}: {part.text}" if is_dialogue else part.text)
        images += part.images
    if not texts:
        raise ToolError(f"The prompt {name} is empty.")
    return Result(exchange.link.endpoint.redact("\n\n".join(texts)), images=images[:MAX_IMAGES])


def _check(server: str, prompts: list[McpPrompt], name: str, arguments: dict[str, str]) -> None:
    if not prompts:
        raise ToolError(f"The MCP server {server} offers no prompts.")
    prompt = next((each for each in prompts if each.name == name), None)
    if not prompt:
        raise ToolError(f"The MCP server {server} has no prompt {name!r}; {suggest(name, [p.name for p in prompts])}")
    if unknown := sorted(arguments.keys() - {each.name for each in prompt.arguments}):
        raise ToolError(f"The prompt has no argument {unknown[0]!r}. Its form is: {prompt.synopsis}")
    if missing := [each.name for each in prompt.arguments if each.required and each.name not in arguments]:
        raise ToolError(f"The prompt needs {' and '.join(missing)}. Its form is: {prompt.synopsis}")


async def _listed(client: "Client") -> list["types.Prompt"]:
    prompts: list[types.Prompt] = []
    cursor = None
    while client.server_capabilities.prompts and len(prompts) < MAX_PROMPTS:
        page = await client.list_prompts(cursor=cursor)
        prompts += page.prompts
        if not (cursor := page.next_cursor):
            break
    return prompts[:MAX_PROMPTS]


def _argument(given: "types.PromptArgument") -> McpPromptArgument:
    description = one_line(given.description or "", 300)
    return McpPromptArgument(name=given.name, description=description, required=bool(given.required))


def _described(prompt: McpPrompt) -> str:
    arguments = [f"  {each.name}: {each.description}" for each in prompt.arguments if each.description]
    return "\n".join([f"{prompt.synopsis}  {prompt.description}".rstrip(), *arguments])
