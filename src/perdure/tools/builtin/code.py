"""The code toolset: outlines, definitions and references."""

import re
from typing import Annotated

from pydantic import Field

from perdure.tools import paging, searching
from perdure.tools.builtin.files import FileGlob, IncludeIgnored, read_bytes, readable
from perdure.tools.context import ToolContext
from perdure.tools.isolation.parsing import parse, parse_text
from perdure.tools.parsers import outlines
from perdure.tools.parsers.outlines import MOST_LINES
from perdure.tools.tool import ToolError, tool

Symbol = Annotated[str, Field(pattern=r"^[\w$.:]*[\w$]$", max_length=200), "A function, class, type or constant."]
SearchPath = Annotated[str, "The folder or file to search."]

_READ_AT_ONCE = 500
_FOR_MORE = "Narrow path or file_glob for the rest."


@tool("code", "read", sandbox=True)
async def code_outline(ctx: ToolContext, path: Annotated[str, "A source file."]) -> str:
    """Outline a source file: its classes, functions and types, with their line numbers."""
    content = await read_bytes(ctx, path)
    if path.endswith((".py", ".pyi")):
        try:
            return await parse_text(ctx.runtime, "its syntax tree", outlines.of_python, content)
        except ToolError as error:
            ctx.notices.append(f"{error} This outline is a guess.")
    outline, is_cut = await parse_text(ctx.runtime, path, outlines.by_look, content)
    if is_cut:
        paging.cut_short(ctx, f"Only the first {MOST_LINES:,} lines can be outlined. Use search_files for the rest.")
    return outline


async def _mentions(
    ctx: ToolContext, symbol: str, path: str, file_glob: str, include_ignored: bool, declaring: bool, limit: int
) -> str:
    scope = searching.Scope(path, await readable(ctx, path), file_glob, include_ignored)
    name = re.split(r"[.:]", symbol)[-1]
    found = await searching.by_content(ctx, scope, f"(^|[^[:alnum:]_$]){re.escape(name)}($|[^[:alnum:]_$])", MOST_LINES)
    if len(found.lines) == MOST_LINES:
        paging.cut_short(ctx, f"Only the first {MOST_LINES:,} mentions were read. Narrow the path.")
    if len(found.lines) > _READ_AT_ONCE:
        lines = await parse(ctx.runtime, "the matches", outlines.mentions, found.lines, name, declaring)
    else:
        lines = outlines.mentions(found.lines, name, declaring)
    return searching.shown(ctx, searching.Found(lines, found.left_out), paging.limit_for(ctx, limit), _FOR_MORE)


@tool("code", "read", sandbox=True)
async def find_definition(
    ctx: ToolContext,
    symbol: Symbol,
    path: SearchPath = ".",
    file_glob: FileGlob = "*",
    include_ignored: IncludeIgnored = False,
) -> str:
    """Find where a symbol is defined in source code."""
    return await _mentions(ctx, symbol, path, file_glob, include_ignored, declaring=True, limit=100)


@tool("code", "read", sandbox=True)
async def find_references(
    ctx: ToolContext,
    symbol: Symbol,
    path: SearchPath = ".",
    file_glob: FileGlob = "*",
    include_ignored: IncludeIgnored = False,
) -> str:
    """Find the lines of source code that use a symbol's name, other than its definitions and comments."""
    return await _mentions(ctx, symbol, path, file_glob, include_ignored, declaring=False, limit=500)
