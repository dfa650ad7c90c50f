"""The files toolset: reading, writing, patching and searching, on any backend."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Annotated, Literal

from pydantic import Field

from perdure.backends import confinement
from perdure.backends.files import Located
from perdure.backends.sandbox import Sandbox
from perdure.core.media import is_binary, is_document
from perdure.core.text import clip
from perdure.llm.transcript import result_limit
from perdure.store import edits
from perdure.tools import paging, reading, risk, searching
from perdure.tools.context import ToolContext
from perdure.tools.editing import freshness, plans, syntax_errors
from perdure.tools.isolation.parsing import parse, parse_text
from perdure.tools.parsers import changes, documents, lines
from perdure.tools.risk.paths import is_within
from perdure.tools.tool import Result, ToolError, tool

Change = Callable[[bytes | None], Awaitable[bytes]]
File = Annotated[str, "The file."]
FileGlob = Annotated[str, Field(max_length=500), "Only files like *.{ts,tsx} or tests/*.py."]
IncludeIgnored = Annotated[bool, "Also search what git ignores."]


async def readable(ctx: ToolContext, path: str) -> str:
    """The real path of a file, once reading it is allowed."""
    real = (await (await ctx.files()).locate(path)).path
    if risk.is_secret_path(real):
        await ctx.require_approval(real, "reads a file that may hold secrets")
    return real


async def writable(ctx: ToolContext, path: str) -> str:
    """The real path of a file, once changing it is allowed."""
    return await approve_change(ctx, await (await ctx.files()).locate(path))


async def approve_change(ctx: ToolContext, found: Located) -> str:
    sandbox = (await ctx.runner()).sandbox
    if sandbox.confined:
        _require_within_confinement(sandbox, found)
    elif not sandbox.isolated:
        home = ctx.runtime.home
        if not found.in_workspace:
            await ctx.require_approval(found.path, "writes outside the workspace")
        elif found.path.startswith(f"{home.path}/") and not ctx.session.directory.startswith(f"{home.path}/"):
            await ctx.require_approval(found.path, "changes Perdure's own settings or data")
    await ctx.before_change()
    return found.path


def _require_within_confinement(sandbox: Sandbox, found: Located) -> None:
    """The write would fail in any case. This says why."""
    folders = [confinement.TEMPORARY, *confinement.named_folders(sandbox.spec)]
    if not found.in_workspace and not any(is_within(found.path, str(folder)) for folder in folders):
        raise ToolError(
            f"{found.path} is outside the confinement, which writes only to the workspace and "
            f"{', '.join(map(str, folders))}. If the task needs it, use the terminal with `outside`."
        )


async def read_bytes(ctx: ToolContext, path: str) -> bytes:
    content = await (await ctx.files()).read(await readable(ctx, path))
    if content is None:
        raise ToolError(f"There is no file {path}.")
    return content


async def edit(ctx: ToolContext, path: str, change: Change, blind: bool = True) -> tuple[Result, plans.Sides | None]:
    """Change a file, recording it first. Returns also its two contents. `change` gets None if the file is new.

    A `blind` change replaces whatever the file holds, so the model must have seen that.
    """
    files = await ctx.files()
    real = await writable(ctx, path)
    if plan := await edits.planned(ctx.runtime.db, ctx.call.id, real):
        sides = await plans.resume(ctx, plan)
    else:
        current = await files.read(real)
        if blind:
            await freshness.require_seen(ctx, real, current)
        plan = await plans.record(ctx, real, current, await change(current))
        sides = plans.sides_of(plan, current)
    if not sides:
        return Result(f"Wrote {path}, which has changed again since.", details={"path": real}), None

    before, after = sides
    assert after is not None
    await files.write(real, after, once=ctx.call.claim)
    await freshness.note_change(ctx, real, before, after)
    diff = await parse_text(ctx.runtime, path, changes.diff, path, before or b"", after)
    details = {"path": real, "sha256": freshness.digest(after), "diff": clip(ctx.runtime.secrets.redact(diff), 20_000)}
    return Result(f"Wrote {len(after):,} bytes to {path}.", details=details), sides


async def replace_content(ctx: ToolContext, path: str, content: bytes) -> Result:
    async def change(_: bytes | None) -> bytes:
        return content

    result, _ = await edit(ctx, path, change)
    return result


@tool("files", "read", core=True, lean="Read a text file.", sandbox=True)
async def read_file(
    ctx: ToolContext,
    path: File,
    offset: Annotated[int, "The first line, from 1."] = 1,
    limit: Annotated[int, Field(ge=1), "Most lines."] = 2000,
    column: Annotated[int, "To go on in a cut line: its first character."] = 0,
) -> Result:
    """Read a text file, notebook, PDF or Office file."""
    real = await readable(ctx, path)
    content = await (await ctx.files()).read(real)
    span = reading.Span(max(offset, 1), limit, max(column, 1))
    room = result_limit(ctx.turn.settings.model)
    if content and not ctx.in_script and is_document(content):
        text = await parse(ctx.runtime, path, documents.text_of, content)
        await freshness.note_read(ctx, real, content, whole=True)
        page = await reading.page(ctx.runtime, path, text.encode(errors="replace"), span, room)
        return Result(f"[The text of a document, which patch cannot change.]\n{page.text}", limit=2 * room)
    if content is None or is_binary(content):
        await freshness.note_read(ctx, real, content, whole=True)
        if content is None:
            raise ToolError(f"There is no file {path}.")
        raise ToolError(f"{path} is a binary file of {len(content):,} bytes.")
    if ctx.in_script:
        count = None if paging.wants_all(ctx) else limit
        text, total = await parse_text(ctx.runtime, path, lines.exact, path, content, span.first, count)
        await freshness.note_read(ctx, real, content, whole=False)
        details = {"path": real, "sha256": freshness.digest(content), "total_lines": total}
        return Result(text[span.column - 1 :], details=details)
    page = await reading.page(ctx.runtime, path, content, span, room)
    await freshness.note_read(ctx, real, content, whole=page.is_whole)
    return Result(page.text, limit=2 * room)  # notices and redaction may lengthen it, and must not get it cut


@tool("files", "resume", core=True, lean="Write a text file.", sandbox=True)
async def write_file(ctx: ToolContext, path: File, content: Annotated[str, "All of its text."]) -> Result:
    """Create or replace a file, and any folders above it."""

    async def change(before: bytes | None) -> bytes:
        return await parse_text(ctx.runtime, path, changes.rewritten, path, before, content)

    await paging.refuse_redacted(ctx, content)
    result, sides = await edit(ctx, path, change)
    if sides and sides.before is not None and sides.after != content.encode():
        form = await parse_text(ctx.runtime, path, changes.form_of, sides.before)
        result = replace(result, text=f"{result.text} It keeps its form ({form}); only the terminal can convert it.")
    return await _with_syntax_error(ctx, path, result, sides)


@tool("files", "resume", core=True, sandbox=True)
async def patch(
    ctx: ToolContext,
    path: File,
    old_string: Annotated[str, "Exact text in it."],
    new_string: Annotated[str, "Its replacement."],
    replace_all: Annotated[bool, "Replace every occurrence; otherwise there must be just one."] = False,
) -> Result:
    """Replace text in a file."""
    # A script reads a notebook as JSON, and so patches it as that.
    patched = changes.patched if ctx.in_script else changes.patched_as_shown

    async def change(before: bytes | None) -> bytes:
        if before is None:
            raise ToolError(f"There is no file {path}.")
        return await parse_text(ctx.runtime, path, patched, path, before, old_string, new_string, replace_all)

    result, sides = await edit(ctx, path, change, blind=False)
    return await _with_syntax_error(ctx, path, result, sides)


async def _with_syntax_error(ctx: ToolContext, path: str, result: Result, sides: plans.Sides | None) -> Result:
    if not (sides and sides.after):
        return result
    warning = await syntax_errors.warning(ctx.runtime, path, sides.before, sides.after)
    if not warning:
        return result
    if ctx.in_script:
        ctx.notices.append(warning)
        return result
    return replace(result, text=f"{result.text}\n{warning}")


@tool("files", "read", core=True, sandbox=True)
async def search_files(
    ctx: ToolContext,
    pattern: Annotated[str, "A regular expression, or a glob if target is files."],
    target: Annotated[Literal["content", "files"], "Search in content, or for files by name."] = "content",
    path: Annotated[str, "The folder or file to search."] = ".",
    file_glob: FileGlob = "*",
    limit: Annotated[int, Field(ge=1, le=5000), "Most matches."] = 100,
    include_ignored: IncludeIgnored = False,
) -> str:
    """Search inside files, or for files by name."""
    limit = paging.limit_for(ctx, limit)
    scope = searching.Scope(path, await readable(ctx, path), file_glob, include_ignored)
    search = searching.by_content if target == "content" else searching.by_name
    found = await search(ctx, scope, pattern, limit + 1)
    return searching.shown(ctx, found, limit, "Raise limit, or narrow the search.")
