"""The files toolset: reading, writing, patching and searching, on any backend."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Annotated, Literal

from pydantic import Field

from perdure.backends import confinement
from perdure.backends.files import Located
from perdure.backends.sandbox import Sandbox
from perdure.core.media import is_binary
from perdure.core.text import clip
from perdure.store import edits
from perdure.tools import paging, risk
from perdure.tools.context import ToolContext
from perdure.tools.editing import freshness, plans
from perdure.tools.isolation.parsing import parse_text
from perdure.tools.parsers import changes, lines
from perdure.tools.risk.paths import is_within
from perdure.tools.tool import Result, ToolError, tool

Change = Callable[[bytes | None], Awaitable[bytes]]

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


async def edit(ctx: ToolContext, path: str, change: Change, blind: bool = True) -> tuple[Result, bytes | None]:
    """Change a file, recording it first. Returns also what it held before. `change` gets None if the file is new.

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
    return Result(f"Wrote {len(after):,} bytes to {path}.", details=details), before


async def replace_content(ctx: ToolContext, path: str, content: bytes) -> Result:
    async def change(_: bytes | None) -> bytes:
        return content

    result, _ = await edit(ctx, path, change)
    return result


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
    text, total = await parse_text(ctx.runtime, path, lines.page, content, first, limit)
    is_page = first > 1 or total > limit
    await freshness.note_read(ctx, real, content, whole=not is_page)
    if ctx.in_script:
        details = {"path": real, "sha256": freshness.digest(content), "total_lines": total if content else 0}
        count = None if paging.wants_all(ctx) else limit
        return Result(await parse_text(ctx.runtime, path, lines.exact, path, content, first, count), details=details)
    if is_page:
        return f"{text}\n[Lines {first} to {min(total, first + limit - 1)} of {total}.]"
    return text or "[The file is empty.]"


@tool("files", "resume", core=True, lean="Write a text file.", sandbox=True)
async def write_file(ctx: ToolContext, path: str, content: str) -> Result:
    """Create or replace a file, and any folders above it."""

    async def change(before: bytes | None) -> bytes:
        return await parse_text(ctx.runtime, path, changes.rewritten, path, before, content)

    await paging.refuse_redacted(ctx, content)
    result, before = await edit(ctx, path, change)
    if before is None or result.details["sha256"] == freshness.digest(content.encode()):
        return result
    form = await parse_text(ctx.runtime, path, changes.form_of, before)
    return replace(result, text=f"{result.text} It keeps its form ({form}); only the terminal can convert it.")


@tool("files", "resume", core=True, sandbox=True)
async def patch(ctx: ToolContext, path: str, old_string: str, new_string: str, replace_all: bool = False) -> Result:
    """Replace text in a file. old_string must occur once, unless replace_all is set."""

    async def change(before: bytes | None) -> bytes:
        if before is None:
            raise ToolError(f"There is no file {path}.")
        return await parse_text(ctx.runtime, path, changes.patched, path, before, old_string, new_string, replace_all)

    result, _ = await edit(ctx, path, change, blind=False)
    return result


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
