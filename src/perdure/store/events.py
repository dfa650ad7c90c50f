"""What a client that follows a turn is told: stored events for all that counts, and live text besides."""

from typing import Any

from perdure.store.database import Query, Row

# Up to six bytes a character once escaped, against NOTIFY's 8,000.
_LIVE_CHARACTERS = 1200
END_TOPIC = "ended"  # its news is the id of a turn


def topic(turn_id: str) -> str:
    return f"turn:{turn_id}"


async def emit(db: Query, turn_id: str, kind: str, data: dict[str, Any]) -> None:
    await db.all("SELECT emit(%s, %s, %s)", [turn_id, kind, data])


async def notice(db: Query, turn_id: str, text: str) -> None:
    await emit(db, turn_id, "notice", {"text": text})


async def live(db: Query, turn_id: str, kind: str, text: str, offset: int, **tags: Any) -> None:
    """Send text that is not stored. `offset` is its place in the whole, so a client can tell a gap."""
    for start in range(0, len(text), _LIVE_CHARACTERS):
        piece = {"text": text[start : start + _LIVE_CHARACTERS], "offset": offset + start, **tags}
        await db.notify(topic(turn_id), {"kind": kind, "data": piece})


async def after(db: Query, turn_id: str, event_id: int, limit: int) -> list[Row]:
    sql = "SELECT id, kind, data FROM events WHERE turn_id = %s AND id > %s ORDER BY id LIMIT %s"
    return await db.all(sql, [turn_id, event_id, limit])


def carried(notifications: list[Any], event_id: int) -> list[Row] | None:
    """The stored events after `event_id` that came in the news itself, or None if the rows must be read."""
    rows = []
    for item in notifications:
        if item is None or (item.get("after") or 0) > event_id:
            return None
        if item.get("id", 0) > event_id:
            event_id = item["id"]
            rows.append({name: item[name] for name in ("id", "kind", "data")})
    return rows
