"""The code toolset: outlines, definitions and references."""

import re
from typing import Annotated

from pydantic import Field

from perdure.tools import paging
from perdure.tools.builtin.files import grep, read_bytes
from perdure.tools.context import ToolContext
from perdure.tools.isolation.parsing import parse, parse_text
from perdure.tools.parsers import outlines
from perdure.tools.parsers.outlines import MOST_LINES
from perdure.tools.tool import ToolError, tool

Symbol = Annotated[str, Field(pattern=r"^[\w$.:]*[\w$]$", max_length=200), "A function, class, type or constant."]

_READ_AT_ONCE = 500


@tool("code", "read", sandbox=True)
async def code_outline(ctx: ToolContext, path: str) -> str:
    """Outline a source file: its classes, functions and types, with their line numbers."""
    content = await read_bytes(ctx, path)
    if path.endswith((".py", ".pyi")):
        try:
            return await parse_text(ctx.runtime, "its syntax tree", outlines.of_python, content)
        except ToolError as error:
            ctx.notices.append(f"{error} This outline is a guess.")
    outline, is_cut = await parse_text(ctx.runtime, path, outlines.by_look, content)
    if is_cut:
        paging.cut_short(ctx, f"Only the first {MOST_LINES:,} lines can be outlined.")
    return outline


async def _mentions(ctx: ToolContext, symbol: str, path: str, file_glob: str, declaring: bool) -> list[str]:
    name = re.split(r"[.:]", symbol)[-1]
    lines = await grep(ctx, f"(^|[^[:alnum:]_$]){re.escape(name)}($|[^[:alnum:]_$])", path, file_glob, MOST_LINES)
    if len(lines) == MOST_LINES:
        paging.cut_short(ctx, f"Only the first {MOST_LINES:,} mentions were read. Narrow the path.")
    if len(lines) > _READ_AT_ONCE:
        return await parse(ctx.runtime, "the matches", outlines.mentions, lines, name, declaring)
    return outlines.mentions(lines, name, declaring)


@tool("code", "read", sandbox=True)
async def find_definition(ctx: ToolContext, symbol: Symbol, path: str = ".", file_glob: str = "*") -> str:
    """Find where a symbol is defined in source code."""
    found = await _mentions(ctx, symbol, path, file_glob, declaring=True)
    return paging.listed(ctx, found, paging.limit_for(ctx, 100))


@tool("code", "read", sandbox=True)
async def find_references(ctx: ToolContext, symbol: Symbol, path: str = ".", file_glob: str = "*") -> str:
    """Find the lines of source code that use a symbol's name, other than its definitions and comments."""
    found = await _mentions(ctx, symbol, path, file_glob, declaring=False)
    return paging.listed(ctx, found, paging.limit_for(ctx, 500))
