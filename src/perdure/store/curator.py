"""The curator's runs, and what it needs to know of an owner's activity."""

from datetime import date
from typing import Any

from perdure.core.errors import NotFoundError
from perdure.core.ids import token
from perdure.store.database import Query, Row, Transaction, jsonb

TOPIC = "curator"


async def add(db: Query, owner: str, settings: dict[str, Any], dry_run: bool = False) -> str:
    run_id = f"run-{token(8)}"
    await db.insert("curator_runs", {"id": run_id, "owner": owner, "dry_run": dry_run, "settings": settings})
    return run_id


async def get(db: Query, run_id: str, owner: str | None = None) -> Row:
    row = await db.first("SELECT * FROM curator_runs WHERE id = %s AND owner = coalesce(%s, owner)", [run_id, owner])
    if not row:
        raise NotFoundError(f"No curator run {run_id!r}. `perdure curator list` shows them.")
    return row


async def recent(db: Query, owner: str, limit: int = 50) -> list[Row]:
    return await db.all("SELECT * FROM curator_runs WHERE owner = %s ORDER BY created_at DESC LIMIT %s", [owner, limit])


async def unfinished(db: Query) -> list[str]:
    rows = await db.all("SELECT id FROM curator_runs WHERE finished_at IS NULL ORDER BY created_at LIMIT 50")
    return [row["id"] for row in rows]


async def finish(tx: Transaction, run_id: str, plan: list[Row], error: str | None = None) -> None:
    sql = "UPDATE curator_runs SET finished_at = now(), plan = %s, error = %s WHERE id = %s AND finished_at IS NULL"
    await tx.all(sql, [jsonb(plan), error, run_id])
    await tx.notify(f"{TOPIC}:{run_id}")


async def idle_owners(db: Query) -> list[str]:
    """Those whose agent has learned something, who are not at work, and who were not curated within the hour."""
    rows = await db.all(
        """SELECT owner FROM (SELECT owner FROM skills WHERE origin = 'agent'
                              UNION SELECT owner FROM facts WHERE origin = 'agent') known
           WHERE NOT EXISTS (SELECT FROM turns t WHERE t.owner = known.owner AND t.kind = 'chat'
                             AND (t.status = 'running' OR t.finished_at > now() - interval '15 minutes'))
               AND NOT EXISTS (SELECT FROM curator_runs r WHERE r.owner = known.owner AND NOT r.dry_run
                               AND r.created_at > now() - interval '1 hour')"""
    )
    return [row["owner"] for row in rows]


async def days_in_use(db: Query, owner: str) -> list[date]:
    """The days on which the owner chatted. Jobs that run during a holiday do not age anything."""
    sql = """SELECT DISTINCT created_at::date AS day FROM turns
             WHERE owner = %s AND kind = 'chat' AND source <> 'background'"""
    return [row["day"] for row in await db.all(sql, [owner])]


async def undone(db: Query, owner: str) -> set[tuple[str, str]]:
    """What the owner has taken back or refused, by action and subject."""
    sql = """SELECT action, subject FROM changes WHERE owner = %s AND author = 'curator' AND state <> 'applied'
             UNION SELECT 'skill pinned', subject FROM changes WHERE owner = %s AND action = 'skill unpinned'"""
    return {(row["action"], row["subject"]) for row in await db.all(sql, [owner, owner])}
