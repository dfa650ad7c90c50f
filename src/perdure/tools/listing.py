"""Tools and MCP servers, as a user is shown them."""

import asyncio

from perdure.core import settings as config
from perdure.core.errors import NotFoundError, UsageError
from perdure.core.settings import TurnSettings
from perdure.runtime.process import Runtime
from perdure.schemas.submission import Image
from perdure.schemas.tools import McpMessage, McpPrompt, McpPromptRequest, McpPrompts, McpTrial, ToolInfo
from perdure.tools import registry
from perdure.tools.mcp import prompts
from perdure.tools.mcp.exchange import Exchange
from perdure.tools.mcp.links import Link, Links
from perdure.tools.mcp.tools import tools_of
from perdure.tools.tool import Tool, ToolError


async def every(runtime: Runtime) -> list[ToolInfo]:
    settings = config.load(runtime.home)
    tools = await registry.every(runtime, settings)
    return [_described(tool, settings) for tool in sorted(tools.values(), key=lambda tool: (tool.toolset, tool.name))]


async def try_server(runtime: Runtime, name: str) -> McpTrial:
    settings = config.load(runtime.home)
    link = _link(runtime, settings, name)
    await asyncio.shield(link.refresh())
    if link.problem:
        return McpTrial(name=name, ok=False, error=link.problem, tools=[])
    tools = [_described(tool, settings) for tool in tools_of(link, settings.mcp[name])]
    return McpTrial(name=name, ok=True, error=None, tools=tools, warnings=link.warnings)


async def server_prompts(runtime: Runtime, only: str | None) -> McpPrompts:
    settings = config.load(runtime.home)
    names = [only] if only else [name for name, server in settings.mcp.items() if server.enabled]
    problems = []

    async def offered(name: str) -> list[McpPrompt]:
        try:
            return await prompts.offered(Exchange(_link(runtime, settings, name), settings.mcp[name]))
        except ToolError as error:
            problems.append(str(error))
            return []

    lists = await asyncio.gather(*map(offered, names))
    return McpPrompts(prompts=[prompt for each in lists for prompt in each], problems=problems)


async def filled_prompt(runtime: Runtime, name: str, request: McpPromptRequest) -> McpMessage:
    settings = config.load(runtime.home)
    exchange = Exchange(_link(runtime, settings, name), settings.mcp[name])
    try:
        filled = await prompts.filled(exchange, request.prompt, request.arguments)
    except ToolError as error:
        raise UsageError(runtime.secrets.redact(str(error))) from None
    images = [Image.model_validate(image) for image in filled.images]
    return McpMessage(text=runtime.secrets.redact(filled.text), images=images)


def _link(runtime: Runtime, settings: TurnSettings, name: str) -> Link:
    if name not in settings.mcp:
        raise NotFoundError(f"No MCP server {name!r}. `perdure mcp list` shows them.")
    return runtime.shared(Links).to(name, settings.mcp[name])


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
