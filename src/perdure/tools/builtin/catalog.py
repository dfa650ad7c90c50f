"""The catalog toolset: reaching the tools and the output that are not in the request."""

import json
import re
from typing import Annotated, Any

from pydantic import Field

from perdure.llm.transcript import result_limit
from perdure.store import calls
from perdure.tools import registry
from perdure.tools.context import ToolContext
from perdure.tools.tool import Tool, ToolError, tool

_FULL_SCHEMAS = 6


@tool("catalog", "read", core=True, slow=True)
async def find_tools(ctx: ToolContext, query: Annotated[str, "What you need. Empty lists every name."] = "") -> str:
    """Find further tools (reminders, cron jobs, HTTP, git, code, SQLite, images, PDFs, undo, MCP) for call_tool."""
    known = await registry.every(ctx.runtime, ctx.turn.settings)
    sent = {schema["function"]["name"] for schema in ctx.session.tools}
    usable = [found for found in known.values() if registry.permitted(found, ctx.turn)]
    stems = {word[:5] for word in re.findall(r"[^\W_]{2,}", query.lower())}

    def score(found: Tool) -> int:
        label = f"{found.name} {found.toolset}".lower()
        about = found.description.lower()
        return 100 * (found.name == query.strip()) + sum(3 * (stem in label) + (stem in about) for stem in stems)

    others = [found for found in usable if found.name not in sent]
    best = sorted(filter(score, others), key=score, reverse=True)[:_FULL_SCHEMAS]
    ctx.notices += registry.problems(ctx.runtime, ctx.turn.settings)
    if best:
        return "\n".join(json.dumps(found.schema()["function"], ensure_ascii=False) for found in best)
    toolsets = sorted({found.toolset for found in others})
    lines = [f"{name}: {', '.join(found.name for found in others if found.toolset == name)}" for name in toolsets]
    return "\n".join(lines) or "There are no further tools."


@tool("catalog", "read", core=True)
async def call_tool(ctx: ToolContext, name: str, arguments: dict[str, Any] | None = None) -> str:
    """Call a tool that find_tools showed."""
    # A well-formed call never gets here: `registry.unwrap` turns it into a call of the named tool.
    raise ToolError(f"Call {name} with its own arguments, not through a second call_tool.")


@tool("catalog", "read", core=True)
async def read_output(ctx: ToolContext, call: str, offset: Annotated[int, Field(ge=0), "In characters."] = 0) -> str:
    """Read on in a tool result that was cut short."""
    output = (await calls.in_session(ctx.runtime.db, ctx.session.id, call)).output or ""
    if ctx.in_script:
        return output[offset:]
    end = min(len(output), offset + result_limit(ctx.turn.settings.model) - 200)
    return f"{output[offset:end]}\n[Characters {offset} to {end} of {len(output)}.]"
