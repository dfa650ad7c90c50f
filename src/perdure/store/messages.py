"""The transcript. Nothing is removed from it by compaction or by undo."""

from typing import Any

from perdure.store.database import Query, Row, jsonb


async def add(db: Query, owner: str, session_id: str, role: str, content: str, **columns: Any) -> bool:
    """Store a message, or return False if its place in the turn is taken."""
    lists = {name: jsonb(columns[name]) for name in ("images", "tool_calls") if name in columns}
    values = {"owner": owner, "session_id": session_id, "role": role, "content": content} | columns | lists
    return bool(await db.insert("messages", values, on_conflict="DO NOTHING", back="id"))


async def visible(db: Query, session_id: str, after: int = 0, through: int | None = None) -> list[Row]:
    return await db.all(
        """SELECT id, session_id, turn_id, step, position, role, name, content, note, images, tool_calls, tool_call_id,
                  extra, provider, external_id, created_at
           FROM messages WHERE session_id = %s AND id > %s AND id <= coalesce(%s, id) AND NOT hidden ORDER BY id""",
        [session_id, after, through],
    )


async def opening(db: Query, turn_id: str) -> Row | None:
    """The message with which a turn began, once it has begun."""
    sql = "SELECT * FROM messages WHERE turn_id = %s AND step = 0 AND role = 'user' AND position = 0"
    return await db.first(sql, [turn_id])


async def last_id(db: Query, turn_id: str) -> int:
    return int((await db.one("SELECT coalesce(max(id), 0) AS id FROM messages WHERE turn_id = %s", [turn_id]))["id"])


async def hide_last_exchange(db: Query, session_id: str) -> Row | None:
    """Hide the last message that began a turn, and all that follows it. Returns that message."""
    row = await db.first(
        """SELECT id, turn_id, content, images FROM messages
           WHERE session_id = %s AND role = 'user' AND step = 0 AND position = 0 AND NOT hidden
           ORDER BY id DESC LIMIT 1""",
        [session_id],
    )
    if row:
        await db.all("UPDATE messages SET hidden = true WHERE session_id = %s AND id >= %s", [session_id, row["id"]])
    return row


async def copy(db: Query, source_id: str, target_id: str, through: int) -> int:
    """Copy what is visible, less unfinished turns. Returns the id that corresponds to `through` in the copy."""
    columns = """owner, step, position, role, name, content, note, images, tool_calls, tool_call_id, extra, provider,
                 created_at"""
    sql = f"""WITH copied AS (
                  INSERT INTO messages (session_id, {columns}) SELECT %s, {columns} FROM messages m
                  WHERE session_id = %s AND NOT hidden AND (id <= %s) = %s
                  AND NOT EXISTS (SELECT FROM turns t WHERE t.id = m.turn_id AND t.finished_at IS NULL)
                  ORDER BY id RETURNING id)
              SELECT coalesce(max(id), 0) AS id FROM copied"""
    compacted = await db.one(sql, [target_id, source_id, through, True])
    await db.one(sql, [target_id, source_id, through, False])
    return int(compacted["id"])
