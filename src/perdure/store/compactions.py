"""Compactions that a user asked for."""

from datetime import datetime

from perdure.schemas.base import Schema
from perdure.store import reconciling
from perdure.store.database import Query


class CompactionRecord(Schema):
    id: int
    session_id: str
    turn_id: str  # the session's last
    summarised: int | None
    error: str | None
    finished_at: datetime | None


async def request(db: Query, owner: str, session_id: str, turn_id: str) -> CompactionRecord:
    """Ask for one, or join the one that is under way."""
    values = {"owner": owner, "session_id": session_id, "turn_id": turn_id}
    join = "(session_id) WHERE finished_at IS NULL DO UPDATE SET owner = excluded.owner"
    compaction = await db.add(CompactionRecord, "compactions", values, join)
    await reconciling.request(db)
    return compaction


async def finish(db: Query, compaction: int, summarised: int, error: str | None = None) -> None:
    sql = "UPDATE compactions SET summarised = %s, error = %s, finished_at = now() WHERE id = %s"
    await db.execute(sql, [summarised, error and db.redact(error), compaction])


async def find(db: Query, compaction: int) -> CompactionRecord | None:
    return await db.find(CompactionRecord, "SELECT * FROM compactions WHERE id = %s", [compaction])
