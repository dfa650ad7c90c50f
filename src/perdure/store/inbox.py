"""The gateway's inbox, and how far each platform has been read."""

from perdure.schemas.base import Schema
from perdure.schemas.gateway import Incoming, WaitingMessage
from perdure.store.database import Query


class InboxRecord(Schema):
    platform: str
    chat: str
    message: Incoming


async def receive(db: Query, owner: str, platform: str, message: Incoming, keep: bool) -> bool:
    """False if the message has been here before. One that is not kept leaves only its id."""
    kept = message.model_dump() | {"text": db.redact(message.text)} if keep else None
    place = {"owner": owner, "platform": platform, "chat": message.chat}
    row = place | {"message_id": message.id, "account": message.account, "message": kept}
    return bool(await db.insert("gateway_inbox", row, "DO NOTHING", back="id"))


async def count_last_minute(db: Query, owner: str, platform: str, account: str) -> int:
    sql = """SELECT count(*) FROM gateway_inbox
             WHERE owner = %s AND platform = %s AND account = %s AND created_at > now() - interval '1 minute'"""
    return int(await db.value(sql, [owner, platform, account]))


async def unhandled(db: Query, owner: str) -> list[WaitingMessage]:
    """The oldest message that waits in each chat."""
    sql = """SELECT DISTINCT ON (platform, chat) id, platform, chat FROM gateway_inbox
             WHERE owner = %s AND message IS NOT NULL ORDER BY platform, chat, id"""
    return await db.records(WaitingMessage, sql, [owner])


async def find(db: Query, owner: str, row_id: int) -> InboxRecord | None:
    sql = "SELECT * FROM gateway_inbox WHERE owner = %s AND id = %s AND message IS NOT NULL"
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
