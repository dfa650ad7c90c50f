"""The files toolset: reading, writing, patching and searching, on any backend."""

import asyncio
import io
from collections.abc import Callable
from dataclasses import replace
from typing import Annotated, Literal

from pydantic import Field

from perdure.backends.files import Located
from perdure.core.media import is_binary
from perdure.core.text import clip, decode, storable
from perdure.store import edits, turns
from perdure.store.edits import EditRecord
from perdure.tools import paging, risk
from perdure.tools.context import ToolContext
from perdure.tools.editing import freshness, indentation, line_ends, patching, text_files
from perdure.tools.editing.text_files import TextFile
from perdure.tools.tool import Result, ToolError, tool

FIND = r"""find "$1" \( -name .git -o -name node_modules -o -name .venv -o -name __pycache__ \) -prune -o -type f"""
_BY_NAME = FIND + r""" \( -name "$2" -o -path "*/$2" \) -print | head -n "$3" """
# Perl syntax where grep has it, since models write \d. BusyBox and macOS do not.
_BY_CONTENT = (
    r"""flavour=-E; ! echo | grep -P '' >/dev/null 2>&1 || flavour=-P
grep $flavour -e "$4" </dev/null; [ $? -le 1 ] || exit 2
"""
    + FIND
    + r""" -name "$2" ! -name .env ! -name '.env.*' ! -path '*/.ssh/*' \
-exec grep -nIs $flavour -e "$4" /dev/null {} + | cut -c "$5" | head -n "$3" """
)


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
    if not (await ctx.runner()).sandbox.isolated:
        home = ctx.runtime.home
        if not found.in_workspace:
            await ctx.require_approval(found.path, "writes outside the workspace")
        elif found.path.startswith(f"{home.path}/") and not ctx.session.directory.startswith(f"{home.path}/"):
            await ctx.require_approval(found.path, "changes Perdure's own settings or data")
    return found.path


async def read_bytes(ctx: ToolContext, path: str) -> bytes:
    content = await (await ctx.files()).read(await readable(ctx, path))
    if content is None:
        raise ToolError(f"There is no file {path}.")
    return content


async def edit(ctx: ToolContext, path: str, change: Callable[[bytes | None], bytes], blind: bool = True) -> Result:
    """Change a file, recording it first. `change` gets None if the file is new.

    A `blind` change replaces whatever the file holds, so the model must have seen that.
    """
    files = await ctx.files()
    real = await writable(ctx, path)
    if plan := await edits.planned(ctx.runtime.db, ctx.call.id, real):
        await require_as_planned(ctx, plan)
    else:
        before = await files.read(real)
        if blind:
            await freshness.require_seen(ctx, real, before)
        after = await asyncio.to_thread(change, before)
        async with turns.hold(ctx.runtime.db, ctx.ref) as (tx, _):
            plan = await edits.plan(tx, ctx.call, real, before, after)
    assert plan.after is not None
    await files.write(real, plan.after, once=ctx.call.claim)
    await freshness.note_change(ctx, real, plan.before, plan.after)
    diff = await asyncio.to_thread(_diff, path, plan.before or b"", plan.after)
    details = {
        "path": real,
        "sha256": freshness.digest(plan.after),
        "diff": clip(ctx.runtime.secrets.redact(diff), 20_000),
    }
    return Result(f"Wrote {len(plan.after):,} bytes to {path}.", details=details)


async def require_as_planned(ctx: ToolContext, plan: EditRecord) -> None:
    """Before a retry carries out a plan: the user may have edited the file while the worker was down."""
    files = await ctx.files()
    if await files.has_written(ctx.call.claim) or await files.read(plan.path) in (plan.before, plan.after):
        return
    await edits.mark_undone(ctx.runtime.db, plan.id)
    raise freshness.changed_meanwhile(plan.path)


def _diff(path: str, before: bytes, after: bytes) -> str:
    if is_binary(before) or is_binary(after):
        return ""
    return patching.diff(path, decode(before), decode(after))


@tool("files", "read", core=True, lean="Read a text file.", sandbox=True)
async def read_file(
    ctx: ToolContext,
    path: str,
    offset: Annotated[int, "The first line."] = 1,
    limit: Annotated[int, Field(ge=1), "Lines."] = 2000,
) -> str | Result:
    """Read a text file."""
    real = await readable(ctx, path)
    content = await (await ctx.files()).read(real)
    first = max(offset, 1)
    if content is None or is_binary(content):
        await freshness.note_read(ctx, real, content, whole=True)
        if content is None:
            raise ToolError(f"There is no file {path}.")
        raise ToolError(f"{path} is a binary file of {len(content):,} bytes.")
    lines = decode(content).removesuffix("\n").split("\n")
    is_page = first > 1 or len(lines) > limit
    await freshness.note_read(ctx, real, content, whole=not is_page)
    if ctx.in_script:
        details = {"path": real, "sha256": freshness.digest(content), "total_lines": len(lines) if content else 0}
        return Result(_exact_lines(path, content, first, None if paging.wants_all(ctx) else limit), details=details)
    text = "\n".join(lines[first - 1 : first - 1 + limit])
    if is_page:
        return f"{text}\n[Lines {first} to {min(len(lines), first + limit - 1)} of {len(lines)}.]"
    return text or "[The file is empty.]"


def _exact_lines(path: str, content: bytes, first: int, limit: int | None) -> str:
    """For a script, which may write them back: each line has its own end, and nothing is added."""
    text = TextFile.parse(content).text
    if storable(text) != text:
        raise ToolError(f"{path} holds bytes that are not text. Read it with Python's open().")
    lines = io.StringIO(text, newline="").readlines()[first - 1 :]
    return "".join(lines[:limit])


@tool("files", "resume", core=True, lean="Write a text file.", sandbox=True)
async def write_file(ctx: ToolContext, path: str, content: str) -> Result:
    """Create or replace a file, and any folders above it."""

    def change(before: bytes | None) -> bytes:
        if before and b"\n\t" in before:
            indentation.refuse_spaced_recipes(path, decode(before), line_ends.unify(content))
        return text_files.rewritten(before, content)

    await paging.refuse_redacted(ctx, content)
    result = await edit(ctx, path, change)
    if result.details["sha256"] == freshness.digest(content.encode()):
        return result
    plan = await edits.planned(ctx.runtime.db, ctx.call.id, result.details["path"])
    assert plan and plan.before is not None
    form = (await asyncio.to_thread(TextFile.parse, plan.before)).form
    return replace(result, text=f"{result.text} It keeps its form ({form}); only the terminal can convert it.")


@tool("files", "resume", core=True, sandbox=True)
async def patch(ctx: ToolContext, path: str, old_string: str, new_string: str, replace_all: bool = False) -> Result:
    """Replace text in a file. old_string must occur once, unless replace_all is set."""

    def change(before: bytes | None) -> bytes:
        if before is None:
            raise ToolError(f"There is no file {path}.")
        return patched(path, before, old_string, new_string, replace_all)

    return await edit(ctx, path, change, blind=False)


def patched(path: str, content: bytes, old: str, new: str, replace_all: bool) -> bytes:
    file = text_files.for_patching(content)
    text = patching.replace(file.text, old, new, replace_all)
    indentation.refuse_foreign(path, line_ends.unify(file.text), line_ends.unify(text))
    return file.encode(text)


@tool("files", "read", core=True, sandbox=True)
async def search_files(
    ctx: ToolContext,
    pattern: Annotated[str, "A regular expression, or a glob if target is files."],
    target: Literal["content", "files"] = "content",
    path: str = ".",
    file_glob: str = "*",
    limit: Annotated[int, Field(ge=1, le=5000)] = 100,
) -> str:
    """Search inside files, or for files by name."""
    limit = paging.limit_for(ctx, limit)
    if target == "content":
        return paging.listed(ctx, await grep(ctx, pattern, path, file_glob, limit + 1), limit)
    glob = pattern.replace("**/", "") if set("*?[") & set(pattern) else f"*{pattern}*"
    return paging.listed(ctx, await _search(ctx, _BY_NAME, path, glob, str(limit + 1)), limit)


async def grep(ctx: ToolContext, pattern: str, path: str, file_glob: str, limit: int) -> list[str]:
    """Matches as PATH:LINE:TEXT."""
    columns = "1-" if ctx.in_script else "1-400"
    return await _search(ctx, _BY_CONTENT, path, file_glob.replace("**/", ""), str(limit), pattern, columns)


async def _search(ctx: ToolContext, script: str, path: str, *arguments: str) -> list[str]:
    root = await readable(ctx, path)
    done = await (await ctx.files()).sh(f"{script} | head -c {paging.SCRIPT_BYTES + 1}", root, *arguments)
    paging.check_size(ctx, len(done.stdout))
    found = [line.decode(errors="replace") for line in done.stdout.splitlines()]
    if not found and done.stderr:
        raise ToolError(done.stderr.decode(errors="replace").strip()[:500])
    return [line.removeprefix(f"{root}/") if path == "." else line for line in found]
