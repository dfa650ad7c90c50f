"""The transcript. Nothing is removed from it by compaction or by undo."""

from typing import Any

from perdure.schemas.messages import StoredMessage
from perdure.schemas.sessions import EarlierMessage
from perdure.store.database import Query, jsonb

_COLUMNS = ", ".join(StoredMessage.__annotations__)


async def add(db: Query, owner: str, session_id: str, role: str, content: str, **columns: Any) -> bool:
    """Store a message, or return False if its place in the turn is taken."""
    lists = {name: jsonb(columns[name]) for name in ("images", "tool_calls") if name in columns}
    values = {"owner": owner, "session_id": session_id, "role": role, "content": content} | columns | lists
    return bool(await db.insert("messages", values, on_conflict="DO NOTHING", back="id"))


async def add_past(db: Query, owner: str, session_id: str, message: EarlierMessage) -> None:
    """One that was said elsewhere, before the session began."""
    images = [image.model_dump() for image in message.images]
    await add(db, owner, session_id, message.role, db.redact(message.content), images=images)


async def visible(db: Query, session_id: str, after: int = 0, through: int | None = None) -> list[StoredMessage]:
    sql = f"""SELECT {_COLUMNS} FROM messages
              WHERE session_id = %s AND id > %s AND id <= coalesce(%s, id) AND NOT hidden ORDER BY id"""
    return await db.records(StoredMessage, sql, [session_id, after, through])


async def hidden_stretches(db: Query, session_id: str, after: int) -> list[tuple[int, int]]:
    """The first and the last id of each run of hidden messages."""
    rows = await db.all(
        """SELECT min(id), max(id) FROM (
               SELECT id, hidden, count(*) FILTER (WHERE NOT hidden) OVER (ORDER BY id) AS shown_before
               FROM messages WHERE session_id = %s AND id > %s) counted
           WHERE hidden GROUP BY shown_before""",
        [session_id, after],
    )
    return [(row["min"], row["max"]) for row in rows]


async def between(db: Query, session_id: str, after: int, through: int) -> list[StoredMessage]:
    """Hidden ones too."""
    sql = f"SELECT {_COLUMNS} FROM messages WHERE session_id = %s AND id > %s AND id <= %s ORDER BY id"
    return await db.records(StoredMessage, sql, [session_id, after, through])


async def opening_id(db: Query, turn_id: str) -> int | None:
    """Of the message with which a turn began, once it has begun."""
    sql = "SELECT id FROM messages WHERE turn_id = %s AND step = 0 AND role = 'user' AND position = 0"
    found: int | None = await db.value(sql, [turn_id])
    return found


async def last_id(db: Query, turn_id: str) -> int:
    return int(await db.value("SELECT coalesce(max(id), 0) FROM messages WHERE turn_id = %s", [turn_id]))


async def hide_last_exchange(db: Query, session_id: str) -> StoredMessage | None:
    """Hide the last message that began a turn, and all that follows it. Returns that message."""
    last = await db.find(
        StoredMessage,
        f"""SELECT {_COLUMNS} FROM messages
            WHERE session_id = %s AND role = 'user' AND step = 0 AND position = 0 AND NOT hidden
            ORDER BY id DESC LIMIT 1""",
        [session_id],
    )
    if last:
        sql = "UPDATE messages SET hidden = true WHERE session_id = %s AND id >= %s"
        await db.execute(sql, [session_id, last["id"]])
    return last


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
    compacted = await db.value(sql, [target_id, source_id, through, True])
    await db.execute(sql, [target_id, source_id, through, False])
    return int(compacted)
