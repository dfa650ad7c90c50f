"""The gateway's inbox, and how far each platform has been read."""

import hashlib
from datetime import datetime, timedelta
from typing import Any

from perdure.core.secrets import redact_within
from perdure.schemas.base import Schema
from perdure.schemas.gateway import Incoming, Quote, WaitingMessage
from perdure.store.database import Query, Transaction

# A message's turn is submitted under this and the row's id.
KEY_START = "gateway:"
_IN_CHAT = "i.owner = %(owner)s AND i.platform = %(platform)s AND i.chat = %(chat)s"


class InboxRecord(Schema):
    id: int
    platform: str
    chat: str
    message: Incoming
    wants_more: bool
    created_at: datetime


async def add(db: Query, owner: str, platform: str, message: Incoming, part_of: int | None = None) -> int | None:
    """Note that a message has arrived, without its content. None if it has been here before."""
    row = {
        "owner": owner,
        "platform": platform,
        "chat": message.chat,
        "message_id": message.id,
        "account": message.account,
        "part_of": part_of,
        "edits": message.edits or None,
        "digest": _digest(message),
        "context": message.context,
    }
    added = await db.insert("gateway_inbox", row, "DO NOTHING", back="id")
    return added["id"] if added else None


async def keep(db: Query, row_id: int, message: Incoming, wait: timedelta, wants_more: bool) -> None:
    """Have a message handled, once further pieces have had that long to join it."""
    await db.execute(
        "UPDATE gateway_inbox SET message = %s, ready_at = clock_timestamp() + %s, wants_more = %s WHERE id = %s",
        [_redacted(db, message.model_dump()), wait, wants_more, row_id],
    )


def _redacted(db: Query, part: dict[str, Any]) -> dict[str, Any]:
    """Only what people wrote: an attachment's reference may well hold a key."""
    written = {name: redact_within(part[name], db.redact) for name in ("text", "contacts") if name in part}
    quotes = {name: [_redacted(db, each) for each in part[name]] for name in ("forwarded", "thread") if name in part}
    replied_to = {"reply_to": _redacted(db, part["reply_to"])} if part.get("reply_to") else {}
    return part | written | quotes | replied_to


def _digest(message: Incoming) -> str:
    return hashlib.sha256(message.text.strip().encode(errors="replace")).hexdigest()[:16]


async def gathering(tx: Transaction, owner: str, platform: str, chat: str) -> InboxRecord | None:
    """The chat's latest message, locked, if it still takes further pieces."""
    return await tx.find(
        InboxRecord,
        f"""SELECT * FROM gateway_inbox WHERE message IS NOT NULL AND ready_at > clock_timestamp()
                AND id = (SELECT max(id) FROM gateway_inbox i WHERE {_IN_CHAT} AND message IS NOT NULL) FOR UPDATE""",
        {"owner": owner, "platform": platform, "chat": chat},
    )


async def changes_nothing(db: Query, owner: str, platform: str, edit: Incoming) -> bool:
    """Platforms also report an edit when they add a link's preview."""
    digest = await db.value(
        f"""SELECT digest FROM gateway_inbox i WHERE {_IN_CHAT} AND coalesce(edits, message_id) = %(original)s
            ORDER BY id DESC LIMIT 1""",
        {"owner": owner, "platform": platform, "chat": edit.chat, "original": edit.edits},
    )
    return bool(digest == _digest(edit))


async def is_first_in_chat(db: Query, owner: str, waiting: InboxRecord) -> bool:
    sql = f"SELECT 1 FROM gateway_inbox i WHERE {_IN_CHAT} AND id < %(id)s LIMIT 1"
    return not await db.any(sql, {"owner": owner, "platform": waiting.platform, "chat": waiting.chat, "id": waiting.id})


async def quote(db: Query, owner: str, platform: str, chat: str, person: str, message_id: str) -> Quote | None:
    """A person's earlier message, as its turn has it."""
    return await db.find(
        Quote,
        f"""SELECT i.message_id AS id, t.text, 'the user' AS author FROM gateway_inbox i
            JOIN turns t ON t.owner = %(person)s AND t.key = '{KEY_START}' || coalesce(i.part_of, i.id)
            WHERE {_IN_CHAT} AND i.message_id = %(id)s""",
        {"owner": owner, "platform": platform, "chat": chat, "person": person, "id": message_id},
    )


async def count_last_minute(db: Query, owner: str, platform: str, account: str) -> int:
    sql = """SELECT count(*) FROM gateway_inbox
             WHERE owner = %s AND platform = %s AND account = %s AND created_at > now() - interval '1 minute'"""
    return int(await db.value(sql, [owner, platform, account]))


async def unhandled(db: Query, owner: str) -> list[WaitingMessage]:
    """The oldest message that waits in each chat."""
    sql = """SELECT DISTINCT ON (platform, chat) id, platform, chat,
                    greatest(extract(epoch FROM ready_at - clock_timestamp()), 0)::float AS ready_in
             FROM gateway_inbox WHERE owner = %s AND message IS NOT NULL ORDER BY platform, chat, id"""
    return await db.records(WaitingMessage, sql, [owner])


async def take(db: Query, owner: str, row_id: int) -> InboxRecord | None:
    """A message that waits. From now on no piece joins it, so it is the same after a crash."""
    sql = """UPDATE gateway_inbox SET ready_at = least(ready_at, now())
             WHERE owner = %s AND id = %s AND message IS NOT NULL RETURNING *"""
    return await db.find(InboxRecord, sql, [owner, row_id])


async def mark_handled(db: Query, row_id: int) -> None:
    await db.update("gateway_inbox", row_id, {"message": None})


async def cursor(db: Query, owner: str, platform: str) -> str | None:
    sql = "SELECT cursor FROM gateway_cursors WHERE owner = %s AND platform = %s"
    found: str | None = await db.value(sql, [owner, platform])
    return found


async def save_cursor(db: Query, owner: str, platform: str, value: str) -> None:
    row = {"owner": owner, "platform": platform, "cursor": value}
    await db.insert("gateway_cursors", row, "(owner, platform) DO UPDATE SET cursor = excluded.cursor")


async def prune(db: Query) -> None:
    """Rows outlive the platforms' redeliveries."""
    await db.execute("DELETE FROM gateway_inbox WHERE message IS NULL AND created_at < now() - interval '30 days'")
