"""The agent's changes to files, recorded before they are made."""

from perdure.store.calls import ToolCall
from perdure.store.database import Query, Row


async def planned(db: Query, call_id: str, path: str) -> Row | None:
    return await db.first("SELECT * FROM edits WHERE call_id = %s AND path = %s", [call_id, path])


async def plan(db: Query, call: ToolCall, path: str, before: bytes | None, after: bytes) -> Row:
    """Record a change. A retry gets the first plan back, so that a patch is never applied to its own result."""
    values = {"owner": call.owner, "session_id": call.session_id, "call_id": call.id, "path": path}
    row = await db.insert(
        "edits", values | {"before": before, "after": after}, "(call_id, path) DO UPDATE SET path = excluded.path"
    )
    assert row
    return row
