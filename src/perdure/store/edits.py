"""The agent's changes to files, recorded before they are made."""

from perdure.store.calls import ToolCall
from perdure.store.database import Query, Row


async def planned(db: Query, call_id: str, path: str) -> Row | None:
    return await db.first("SELECT * FROM edits WHERE call_id = %s AND path = %s", [call_id, path])


async def plan(db: Query, call: ToolCall, path: str, before: bytes | None, after: bytes | None, **more: str) -> Row:
    """Record a change. A retry gets the first plan back, so that a patch is never applied to its own result."""
    values = {"owner": call.owner, "session_id": call.session_id, "call_id": call.id, "path": path} | more
    row = await db.insert(
        "edits", values | {"before": before, "after": after}, "(call_id, path) DO UPDATE SET path = excluded.path"
    )
    assert row
    return row


async def get(db: Query, edit_id: int) -> Row:
    return await db.one("SELECT * FROM edits WHERE id = %s", [edit_id])


async def recent(db: Query, session_id: str, path: str | None, limit: int) -> list[Row]:
    """The changes that still stand, the latest first, without their contents."""
    return await db.all(
        """SELECT id, path, moved_from, length(before) AS before, length(after) AS after FROM edits
           WHERE session_id = %(session)s AND NOT undone AND (%(path)s::text IS NULL OR %(path)s IN (path, moved_from))
           ORDER BY id DESC LIMIT %(limit)s""",
        {"session": session_id, "path": path, "limit": limit},
    )


async def mark_undone(db: Query, edit_id: int) -> None:
    await db.update("edits", edit_id, {"undone": True})
