"""The files toolset, continued: moving, copying and deleting, and undoing any of the agent's own changes."""

import posixpath
from typing import Annotated

from perdure.backends.files import Located
from perdure.store import edits, seen_files
from perdure.store.edits import EditRecord
from perdure.tools import paging, programs
from perdure.tools.builtin.files import approve_change, read_bytes, readable, replace_content, writable
from perdure.tools.context import ToolContext
from perdure.tools.editing import freshness, plans
from perdure.tools.tool import Result, ToolError, tool

_MOVABLE = """
[ -e "$1" ] || [ -L "$1" ] || { echo "There is no file $1." >&2; exit 1; }
[ ! -e "$2" ] && [ ! -L "$2" ] || { echo "$2 exists already. Name the whole new path." >&2; exit 1; }
case $2 in "$1"/*) echo "A folder cannot move into itself." >&2; exit 1 ;; esac
"""
# A second run finds the move made, and does nothing.
_MOVE = f"""
if [ ! -e "$1" ] && [ ! -L "$1" ] && {{ [ -e "$2" ] || [ -L "$2" ]; }}; then exit; fi
{_MOVABLE}
mkdir -p "${{2%/*}}/" && mv "$1" "$2"
"""
_MODE = """
[ ! -L "$1" ] && [ -f "$1" ] || { echo "$1 is not a plain file. Use the terminal for folders and links." >&2; exit 1; }
stat -c %a "$1" 2>/dev/null || stat -f %Lp "$1"
"""


async def _entry(ctx: ToolContext, path: str) -> str:
    """A path that may be changed. If it is a link, this is the link itself."""
    folder, name = posixpath.split(path.rstrip("/"))
    if name in ("", ".", "..", "~"):
        raise ToolError(f"{path!r} does not name a file.")
    files = await ctx.files()
    above = await files.locate(folder or ".")
    return await approve_change(ctx, Located(posixpath.join(above.path, name), above.in_workspace))


async def _move(ctx: ToolContext, source: str, target: str) -> None:
    await programs.output(ctx, _MOVE, source, target)
    await seen_files.record_move(ctx.runtime.db, ctx.session.id, source, target)


@tool("files", "resume", sandbox=True, slow=True)
async def move_file(
    ctx: ToolContext,
    path: Annotated[str, "The file or folder."],
    destination: Annotated[str, "Its whole new path, which must not exist."],
) -> str:
    """Move or rename a file or folder. Nothing is overwritten."""
    source = await _entry(ctx, path)
    target = await _entry(ctx, destination)
    if not await edits.planned(ctx.runtime.db, ctx.call.id, target):
        await readable(ctx, path)  # under a new name, a secret would be read unasked
        await programs.output(ctx, _MOVABLE, source, target)
        await plans.record(ctx, target, None, None, moved_from=source)
    await _move(ctx, source, target)
    return f"Moved {path} to {destination}."


@tool("files", "resume", sandbox=True)
async def copy_file(
    ctx: ToolContext,
    path: Annotated[str, "The file to copy."],
    destination: Annotated[str, "The copy's whole path. A file there is replaced."],
) -> Result:
    """Copy a file, with its permissions."""
    content = await read_bytes(ctx, path)
    mode = await programs.output(ctx, _MODE, await readable(ctx, path))
    result = await replace_content(ctx, destination, content)
    await programs.output(ctx, 'chmod "$@"', mode.strip(), result.details["path"])
    return result


@tool("files", "resume", sandbox=True)
async def delete_file(ctx: ToolContext, path: Annotated[str, "A plain file, not a folder or a link."]) -> str:
    """Delete one file, in a way that undo_edit can take back."""
    real = await _entry(ctx, path)
    if plan := await edits.planned(ctx.runtime.db, ctx.call.id, real):
        await plans.resume(ctx, plan)
    else:
        mode = await programs.output(ctx, _MODE, real)
        content = await read_bytes(ctx, real)
        await freshness.require_seen(ctx, real, content)
        plan = await plans.record(ctx, real, content, None, mode=mode.strip())
    await programs.output(ctx, 'rm -f "$1"', real)
    await freshness.note_change(ctx, real, plan.before, None)
    return f"Deleted {path}."


@tool("files", "read")
async def list_edits(ctx: ToolContext) -> str:
    """List the changes that the file tools made in this session and that can be undone, the latest first."""
    limit = paging.limit_for(ctx, 100)
    rows = await edits.recent(ctx.runtime.db, ctx.session.id, None, limit + 1)
    if not rows:
        return "No changes."
    return paging.listed(ctx, [_described(row) for row in rows], limit, "Called from execute_code, it lists all.")


@tool("files", "resume", sandbox=True, slow=True)
async def undo_edit(
    ctx: ToolContext,
    path: Annotated[str, "Undo the last change to this file; by default, to any."] = "",
    force: Annotated[bool, "Even if the file was changed since."] = False,
) -> str:
    """Undo your last write, patch, move or deletion of a file. Call it again to go further back."""
    db = ctx.runtime.db
    files = await ctx.files()
    only_path = None
    if path:
        located = await files.locate(path)
        only_path = located.path
    latest = await edits.recent(db, ctx.session.id, only_path, 1)
    chosen = await ctx.remember("edit", latest[0].id if latest else None)
    if not chosen:
        raise ToolError(
            "There is no change to undo. Only recent ones, made with the file tools in this session, count."
        )
    row = await edits.get(db, chosen)
    if row.moved_from:
        await _move(ctx, await _entry(ctx, row.path), await _entry(ctx, row.moved_from))
    else:
        await _revert(ctx, row, force)
    await edits.mark_undone(db, chosen)
    return f"Undone: {_described(row)}"


async def _revert(ctx: ToolContext, row: EditRecord, force: bool) -> None:
    files = await ctx.files()
    if await files.has_written(ctx.call.claim):
        return
    real = await writable(ctx, row.path)
    current = await files.read(real)
    sides = plans.sides_of(row, current)
    if not sides:
        if not force:
            raise ToolError(f"{real} was changed since, and undoing would lose that. Set force to do it anyway.")
        sides = plans.sides_by_force(row, current)
        if not sides:
            raise ToolError(
                f"Only the edited parts of {real} were kept, since it is large, and they have changed since."
            )
        await ctx.require_approval(real, "discards changes that the file tools did not make")

    if sides.before is None:
        await programs.output(ctx, 'rm -f "$1"', real)
    else:
        await files.write(real, sides.before, once=ctx.call.claim if row.digests else "")
    if row.mode:
        await programs.output(ctx, 'chmod "$@"', row.mode, real)
    await freshness.note_change(ctx, real, sides.after, sides.before)


def _described(row: EditRecord) -> str:
    if row.moved_from:
        return f"moved {row.moved_from} to {row.path}"
    if row.before is None:
        return f"created {row.path}"
    if row.after is None:
        return f"deleted {row.path}"
    return f"changed {row.path}"
