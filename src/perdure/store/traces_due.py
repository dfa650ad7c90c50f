"""Which ended turns have yet to be sent to the OpenTelemetry collector."""

from perdure.store.database import Query

_KEPT_DAYS = 7


async def add(db: Query, turn_id: str) -> None:
    await db.insert("unsent_traces", {"turn_id": turn_id}, on_conflict="DO NOTHING")


async def any_due(db: Query) -> bool:
    return await db.any("SELECT 1 FROM unsent_traces WHERE due_at <= now() LIMIT 1")


async def due(db: Query, limit: int) -> list[str]:
    return await db.values("SELECT turn_id FROM unsent_traces WHERE due_at <= now() ORDER BY due_at LIMIT %s", [limit])


async def remove(db: Query, turn_ids: list[str]) -> None:
    await db.execute("DELETE FROM unsent_traces WHERE turn_id = ANY(%s)", [turn_ids])


async def put_off(db: Query, seconds: float) -> None:
    """All of them, since the collector is away. Those that have waited a week are given up."""
    sql = """DELETE FROM unsent_traces u USING turns t
             WHERE t.id = u.turn_id AND t.finished_at < now() - make_interval(days => %s)"""
    await db.execute(sql, [_KEPT_DAYS])
    await db.execute("UPDATE unsent_traces SET due_at = now() + make_interval(secs => %s)", [seconds])
