"""A change to a file is recorded before it is made, so that a retry makes the same one and `undo_edit` can revert it.

A small file is kept whole, as it was and as it will be. Of a large one only the replaced stretches are kept.
"""

from typing import Any, NamedTuple

from perdure.store import edits, turns
from perdure.store.edits import EditRecord
from perdure.tools.context import ToolContext
from perdure.tools.editing import freshness, splices
from perdure.tools.editing.splices import Splice
from perdure.tools.isolation.parsing import parse_text

KEPT_WHOLE_BYTES = 100_000


class Sides(NamedTuple):
    """None stands for no file."""

    before: bytes | None
    after: bytes | None


async def record(ctx: ToolContext, path: str, before: bytes | None, after: bytes | None, **more: str) -> EditRecord:
    """Of two attempts at one call, both get the first one's record."""
    columns: dict[str, Any] = more | {"before": before, "after": after}
    if before and after and len(before) > KEPT_WHOLE_BYTES:
        found = await parse_text(ctx.runtime, path, splices.between, before, after)
        columns = {"before": b"", "after": b"", "digests": [freshness.digest(before), freshness.digest(after)]}
        columns |= edits.splice_columns(found)
    async with turns.hold(ctx.runtime.db, ctx.ref) as (tx, _):
        return await edits.plan(tx, ctx.call, path, **columns)


def sides_of(plan: EditRecord, current: bytes | None) -> Sides | None:
    """None if the file is neither as it was before the change nor as it was after it."""
    if not plan.digests:
        return Sides(plan.before, plan.after) if current in (plan.before, plan.after) else None
    before, after = plan.digests
    digest = freshness.digest(current)
    if current and digest == before:
        return Sides(current, splices.applied(current, _splices_of(plan)))
    if current and digest == after:
        return Sides(splices.reverted(current, _splices_of(plan)), current)
    return None


def sides_by_force(plan: EditRecord, current: bytes | None) -> Sides | None:
    """For a file that has changed since. A large one keeps those changes, and must still hold what was replaced."""
    if not plan.digests:
        return Sides(plan.before, plan.after)
    before = splices.reverted_where_found(current or b"", _splices_of(plan))
    return None if before is None else Sides(before, current)


async def resume(ctx: ToolContext, plan: EditRecord) -> Sides | None:
    """Before a retry carries out a plan: the user may have edited the file while the worker was down.

    None means that the change was made, and that the file has changed again since.
    """
    files = await ctx.files()
    sides = sides_of(plan, await files.read(plan.path))
    if sides or await files.has_written(ctx.call.claim):
        return sides
    await edits.mark_undone(ctx.runtime.db, plan.id)
    raise freshness.changed_meanwhile(plan.path)


def _splices_of(plan: EditRecord) -> list[Splice]:
    return list(map(Splice, plan.offsets, plan.olds, plan.news))
