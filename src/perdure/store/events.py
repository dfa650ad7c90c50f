"""What a client that follows a turn is told: stored events for all that counts, and live text besides."""

from typing import Any

from perdure.schemas.base import Schema
from perdure.schemas.turns import Event
from perdure.store.database import Query

# Up to six bytes a character once escaped, against NOTIFY's 8,000.
_LIVE_CHARACTERS = 1200
END_TOPIC = "ended"  # its notification is the id of a turn that has ended, or has joined another


class MessageEvent(Schema):
    step: int
    text: str
    final: bool
    model: str
    context_tokens: int
    cost: float | None


def session_topic(session_id: str) -> str:
    """Told of each new turn."""
    return f"session:{session_id}"


def topic(turn_id: str) -> str:
    return f"turn:{turn_id}"


async def emit(db: Query, turn_id: str, kind: str, data: dict[str, Any]) -> None:
    await db.execute("SELECT emit(%s, %s, %s)", [turn_id, kind, data])


async def notice(db: Query, turn_id: str, text: str) -> None:
    await emit(db, turn_id, "notice", {"text": db.redact(text)})


async def notices(db: Query, turn_id: str, limit: int) -> list[str]:
    sql = "SELECT data ->> 'text' FROM events WHERE turn_id = %s AND kind = 'notice' ORDER BY id DESC LIMIT %s"
    return (await db.values(sql, [turn_id, limit]))[::-1]


async def live(db: Query, turn_id: str, kind: str, text: str, offset: int, **tags: Any) -> None:
    """Send text that is not stored. `offset` is its place in the whole, so a client can tell a gap."""
    for start in range(0, len(text), _LIVE_CHARACTERS):
        piece = {"text": text[start : start + _LIVE_CHARACTERS], "offset": offset + start, **tags}
        await db.notify(topic(turn_id), {"kind": kind, "data": piece})


async def after(db: Query, turn_id: str, event_id: int, limit: int) -> list[Event]:
    sql = "SELECT id, turn_id AS turn, kind, data FROM events WHERE turn_id = %s AND id > %s ORDER BY id LIMIT %s"
    return await db.records(Event, sql, [turn_id, event_id, limit])


def live_in(notifications: list[Any], turn_id: str) -> list[Event]:
    return [Event(None, turn_id, each["kind"], each["data"]) for each in notifications if each and "id" not in each]


def carried(notifications: list[Any], event_id: int, turn_id: str = "") -> list[Event] | None:
    """The stored events after `event_id` that came in the notifications, or None if the rows must be read."""
    found = []
    for each in notifications:
        if each is None or (each.get("after") or 0) > event_id:
            return None
        if each.get("id", 0) > event_id:
            event_id = each["id"]
            found.append(Event(event_id, turn_id, each["kind"], each["data"]))
    return found
