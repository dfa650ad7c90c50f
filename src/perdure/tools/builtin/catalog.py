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
_FURTHER_NAMES = 20


@tool("catalog", "read", core=True, slow=True)
async def find_tools(ctx: ToolContext, query: Annotated[str, "What you need. Empty lists every name."] = "") -> str:
    """Find further tools (reminders, cron, workflows, browser, HTTP, git, code, SQLite, images, PDFs, undo, MCP)."""
    known = await registry.every(ctx.runtime, ctx.turn.settings)
    sent = {schema["function"]["name"] for schema in ctx.session.tools}
    usable = [found for found in known.values() if registry.permitted(found, ctx.turn)]
    stems = {word[:5] for word in re.findall(r"[^\W_]{2,}", query.lower())}

    def score(found: Tool) -> int:
        label = f"{found.name} {found.toolset}".lower()
        about = found.description.lower()
        return 100 * (found.name == query.strip()) + sum(3 * (stem in label) + (stem in about) for stem in stems)

    others = [found for found in usable if found.name not in sent]
    ranked = sorted(filter(score, others), key=score, reverse=True)
    ctx.notices += registry.problems(ctx.runtime, ctx.turn.settings)
    if ranked:
        schemas = [json.dumps(found.schema()["function"], ensure_ascii=False) for found in ranked[:_FULL_SCHEMAS]]
        if len(ranked) > _FULL_SCHEMAS and not ctx.in_script:
            names = ", ".join(found.name for found in ranked[_FULL_SCHEMAS:][:_FURTHER_NAMES])
            schemas.append(f"[Next best: {names}. Give a name as the query for its schema, or none for all names.]")
        return "\n".join(schemas)
    toolsets = sorted({found.toolset for found in others})
    lines = [f"{name}: {', '.join(found.name for found in others if found.toolset == name)}" for name in toolsets]
    return "\n".join(lines) or "There are no further tools."


@tool("catalog", "read", core=True)
async def call_tool(
    ctx: ToolContext,
    name: Annotated[str, "Its name."],
    arguments: Annotated[dict[str, Any] | None, "Its own arguments."] = None,
) -> str:
    """Call a tool that find_tools showed."""
    # A well-formed call never gets here: `registry.unwrap` turns it into a call of the named tool.
    raise ToolError(f"Call {name} with its own arguments, not through a second call_tool.")


@tool("catalog", "read", core=True)
async def read_output(
    ctx: ToolContext,
    call: Annotated[str, "The id that the cut result names."],
    offset: Annotated[int, Field(ge=0), "In characters."] = 0,
) -> str:
    """Read on in a tool result that was cut short."""
    output = (await calls.in_session(ctx.runtime.db, ctx.session.id, call)).output or ""
    if ctx.in_script:
        return output[offset:]
    end = min(len(output), offset + result_limit(ctx.turn.settings.model) - 200)
    if offset and offset >= len(output):
        raise ToolError(f"Offset {offset} is past the end of that result, which has {len(output)} characters.")
    onward = f" For more, read_output with offset={end}." if end < len(output) else ""
    return f"{output[offset:end]}\n[Characters {offset} to {end} of {len(output)}.{onward}]"
