"""The files toolset: reading, writing, patching and searching, on any backend."""

from collections.abc import Callable
from typing import Annotated, Literal

from pydantic import Field

from perdure.backends.files import Located
from perdure.core.media import is_binary
from perdure.core.secrets import REDACTED
from perdure.core.text import clip, decode
from perdure.store import edits, turns
from perdure.tools import patching, risk
from perdure.tools.context import ToolContext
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
-exec grep -nIs $flavour -e "$4" /dev/null {} + | cut -c 1-400 | head -n "$3" """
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


async def edit(ctx: ToolContext, path: str, change: Callable[[bytes | None], bytes]) -> Result:
    """Change a file, recording it first. `change` gets None if the file is new."""
    files, real = await ctx.files(), await writable(ctx, path)
    plan = await edits.planned(ctx.runtime.db, ctx.call.id, real)
    if not plan:
        before = await files.read(real)
        after = change(before)
        if before and after.count(REDACTED.encode()) > before.count(REDACTED.encode()):
            raise ToolError(f"This would overwrite a secret with {REDACTED}. Patch only the lines around it.")
        async with turns.hold(ctx.runtime.db, ctx.ref) as (tx, _):
            plan = await edits.plan(tx, ctx.call, real, before, after)
    await files.write(real, plan["after"], once=ctx.call.claim)
    diff = patching.diff(path, *((plan[side] or b"").decode(errors="replace") for side in ("before", "after")))
    details = {"path": real, "diff": clip(ctx.runtime.secrets.redact(diff), 20_000)}
    return Result(f"Wrote {len(plan['after']):,} bytes to {path}.", details=details)


@tool("files", "read", core=True, lean="Read a text file.", sandbox=True)
async def read_file(
    ctx: ToolContext,
    path: str,
    offset: Annotated[int, "The first line."] = 1,
    limit: Annotated[int, Field(ge=1), "Lines."] = 2000,
) -> str:
    """Read a text file."""
    content = await read_bytes(ctx, path)
    if is_binary(content):
        raise ToolError(f"{path} is a binary file of {len(content):,} bytes.")
    lines, first = decode(content).removesuffix("\n").split("\n"), max(offset, 1)
    text = "\n".join(lines[first - 1 : first - 1 + limit])
    if first > 1 or len(lines) > limit:
        return f"{text}\n[Lines {first} to {min(len(lines), first + limit - 1)} of {len(lines)}.]"
    return text or "[The file is empty.]"


@tool("files", "resume", core=True, lean="Write a text file.", sandbox=True)
async def write_file(ctx: ToolContext, path: str, content: str) -> Result:
    """Create or replace a file, and any folders above it."""
    return await edit(ctx, path, lambda _: content.encode())


@tool("files", "resume", core=True, sandbox=True)
async def patch(ctx: ToolContext, path: str, old_string: str, new_string: str, replace_all: bool = False) -> Result:
    """Replace text in a file. old_string must occur once, unless replace_all is set."""

    def change(before: bytes | None) -> bytes:
        if before is None:
            raise ToolError(f"There is no file {path}.")
        # Bytes that are not UTF-8 pass through unchanged.
        text = patching.replace(before.decode(errors="surrogateescape"), old_string, new_string, replace_all)
        return text.encode(errors="surrogateescape")

    return await edit(ctx, path, change)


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
    if target == "content":
        return listed(await grep(ctx, pattern, path, file_glob, limit + 1), limit)
    glob = pattern.replace("**/", "") if set("*?[") & set(pattern) else f"*{pattern}*"
    return listed(await _search(ctx, _BY_NAME, path, glob, str(limit + 1)), limit)


async def grep(ctx: ToolContext, pattern: str, path: str, file_glob: str, limit: int) -> list[str]:
    """Matches as PATH:LINE:TEXT."""
    return await _search(ctx, _BY_CONTENT, path, file_glob.replace("**/", ""), str(limit), pattern)


def listed(lines: list[str], limit: int) -> str:
    more = f"\n[Only the first {limit} are shown.]" if len(lines) > limit else ""
    return "\n".join(lines[:limit]) + more or "No matches."


async def _search(ctx: ToolContext, script: str, path: str, *arguments: str) -> list[str]:
    root = await readable(ctx, path)
    done = await (await ctx.files()).sh(script, root, *arguments)
    found = done.stdout.decode(errors="replace").splitlines()
    if not found and done.stderr:
        raise ToolError(done.stderr.decode(errors="replace").strip()[:500])
    return [line.removeprefix(f"{root}/") if path == "." else line for line in found]
