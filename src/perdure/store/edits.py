"""The agent's changes to files, recorded before they are made."""

from collections.abc import Sequence
from typing import Any

from perdure.schemas.base import Schema
from perdure.store.calls import ToolCall
from perdure.store.database import Query


class EditRecord(Schema):
    """A new file has nothing before, and a deleted one nothing after. A move has neither side.

    A change to a large file has empty sides, their `digests`, and the `olds` that became `news` at `offsets`.
    """

    id: int
    path: str
    before: bytes | None
    after: bytes | None
    moved_from: str | None
    mode: str | None
    digests: list[str] = []
    offsets: list[int] = []
    olds: list[bytes] = []
    news: list[bytes] = []


async def planned(db: Query, call_id: str, path: str) -> EditRecord | None:
    return await db.find(EditRecord, "SELECT * FROM edits WHERE call_id = %s AND path = %s", [call_id, path])


def splice_columns(splices: Sequence[tuple[int, bytes, bytes]]) -> dict[str, Any]:
    return {name: [splice[part] for splice in splices] for part, name in enumerate(["offsets", "olds", "news"])}


async def plan(db: Query, call: ToolCall, path: str, **columns: Any) -> EditRecord:
    """Record a change. A retry gets the first plan back, so that a patch is never applied to its own result."""
    values = columns | {"owner": call.owner, "session_id": call.session_id, "call_id": call.id, "path": path}
    return await db.add(EditRecord, "edits", values, "(call_id, path) DO UPDATE SET path = excluded.path")


async def get(db: Query, edit_id: int) -> EditRecord:
    return await db.record(EditRecord, "SELECT * FROM edits WHERE id = %s", [edit_id])


async def recent(db: Query, session_id: str, path: str | None, limit: int) -> list[EditRecord]:
    """The changes that still stand, the latest first. Their contents come empty."""
    return await db.records(
        EditRecord,
        """SELECT id, path, moved_from, mode, substr(before, 1, 0) AS before, substr(after, 1, 0) AS after FROM edits
           WHERE session_id = %(session)s AND NOT undone AND (%(path)s::text IS NULL OR %(path)s IN (path, moved_from))
           ORDER BY id DESC LIMIT %(limit)s""",
        {"session": session_id, "path": path, "limit": limit},
    )


async def mark_undone(db: Query, edit_id: int) -> None:
    await db.update("edits", edit_id, {"undone": True})
