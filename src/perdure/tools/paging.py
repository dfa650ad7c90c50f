"""How much of a result is given. A model gets a page and a footer. A script gets all of it, or an error."""

from perdure.core.secrets import REDACTED
from perdure.core.text import clip
from perdure.store import calls
from perdure.tools.context import ToolContext
from perdure.tools.tool import ToolError

SCRIPT_ITEMS = 100_000
SCRIPT_BYTES = 20_000_000


def wants_all(ctx: ToolContext) -> bool:
    """Whether the caller is a script that has set no `limit` of its own."""
    return ctx.in_script and ctx.call.arguments.get("limit") is None


def limit_for(ctx: ToolContext, limit: int) -> int:
    return SCRIPT_ITEMS if wants_all(ctx) else limit


def listed(ctx: ToolContext, lines: list[str], limit: int, how: str) -> str:
    """`how` tells how to get what is past the limit."""
    more = footer(ctx, limit, f"[Only the first {limit} are shown. {how}]") if len(lines) > limit else []
    return "\n".join(lines[:limit] + more) or "No matches."


def shortened(ctx: ToolContext, lines: list[str], width: int, how: str) -> list[str]:
    """For a model, each line cut at `width`. `how` tells how to get a whole one."""
    if ctx.in_script or all(len(line) <= width for line in lines):
        return lines
    ctx.notices.append(f"A line that ends in … is cut. {how}")
    return [line if len(line) <= width else f"{ctx.runtime.secrets.redact(line)[:width]}…" for line in lines]


def footer(ctx: ToolContext, limit: int, text: str) -> list[str]:
    """The lines that end a list which was cut at `limit`. A script would take them for entries."""
    if wants_all(ctx):
        raise too_much(f"{limit:,} entries")
    if ctx.in_script:
        ctx.notices.append(f"{ctx.call.name} had more entries than the limit of {limit} that the script gave it.")
        return []
    return [text]


def clipped(ctx: ToolContext, text: str, limit: int) -> str:
    return text if ctx.in_script else clip(text, limit, "; called from execute_code, this tool gives them")


def cut_short(ctx: ToolContext, explanation: str) -> None:
    """Call when the tool itself can go no further."""
    if ctx.in_script:
        raise ToolError(f"The result would be incomplete. {explanation}")
    ctx.notices.append(explanation)


def check_size(ctx: ToolContext, size: int) -> None:
    if size > SCRIPT_BYTES:
        cut_short(ctx, f"Only the first {SCRIPT_BYTES:,} bytes can be read. Ask for less.")


def too_much(limit: str) -> ToolError:
    return ToolError(f"The result has more than the {limit} that a script may get. Ask for less, or use plain Python.")


async def refuse_redacted(ctx: ToolContext, content: str) -> None:
    """Call before a script's text is saved. Nobody has looked at it, so a blanked-out secret would go unnoticed."""
    if not (ctx.call.parent_id and REDACTED in content):
        return
    if any(call.details.get("redacted") for call in await calls.made_by(ctx.runtime.db, ctx.call.parent_id)):
        raise ToolError(
            f"This text has {REDACTED} where a tool blanked out a secret, so the file would be damaged. "
            "Nothing was written. Use copy_file, patch or Python's open()."
        )
