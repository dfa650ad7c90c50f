"""Compactions that a user asked for."""

from perdure.store.database import Query, Row

TOPIC = "compactions"
LEASE_SECONDS = 15


async def request(db: Query, owner: str, session_id: str, turn_id: str) -> int:
    """Ask for one, or join the one that is under way."""
    values = {"owner": owner, "session_id": session_id, "turn_id": turn_id}
    row = await db.insert(
        "compactions", values, "(session_id) WHERE finished_at IS NULL DO UPDATE SET owner = excluded.owner"
    )
    assert row
    await db.notify(TOPIC)
    return int(row["id"])


async def claim(db: Query) -> list[Row]:
    sql = """UPDATE compactions SET claimed_at = now() WHERE finished_at IS NULL
             AND (claimed_at IS NULL OR claimed_at < now() - make_interval(secs => %s)) RETURNING *"""
    return await db.all(sql, [LEASE_SECONDS])


async def renew(db: Query, compaction: int) -> None:
    await db.all("UPDATE compactions SET claimed_at = now() WHERE id = %s", [compaction])


async def finish(db: Query, compaction: int, summarised: int, error: str | None = None) -> None:
    sql = "UPDATE compactions SET summarised = %s, error = %s, finished_at = now() WHERE id = %s"
    await db.all(sql, [summarised, error, compaction])


async def get(db: Query, compaction: int) -> Row | None:
    return await db.first("SELECT * FROM compactions WHERE id = %s", [compaction])
