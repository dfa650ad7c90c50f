"""The curator's runs, and what it needs to know of an owner's activity."""

from datetime import date, datetime

from perdure.core.errors import NotFoundError
from perdure.core.ids import token
from perdure.core.settings import TurnSettings, snapshot
from perdure.schemas.base import Schema
from perdure.schemas.changes import PlannedChange
from perdure.store.database import Query, Transaction, jsonb
from perdure.store.turn_records import StoredSettings


class RunRecord(Schema):
    id: str
    owner: str
    dry_run: bool
    tidied: bool  # it has made its changes, and may still be testing its merges
    settings: StoredSettings
    plan: list[PlannedChange]
    error: str | None
    created_at: datetime
    finished_at: datetime | None


def topic(run_id: str) -> str:
    """Told when the run ends."""
    return f"curator:{run_id}"


async def add(db: Query, owner: str, settings: TurnSettings, dry_run: bool = False) -> RunRecord:
    values = {"id": f"run-{token(8)}", "owner": owner, "dry_run": dry_run, "settings": snapshot(settings)}
    return await db.add(RunRecord, "curator_runs", values)


async def get(db: Query, run_id: str, owner: str | None = None) -> RunRecord:
    sql = "SELECT * FROM curator_runs WHERE id = %s AND owner = coalesce(%s, owner)"
    run = await db.find(RunRecord, sql, [run_id, owner])
    if not run:
        raise NotFoundError(f"No curator run {run_id!r}. `perdure curator list` shows them.")
    return run


async def recent(db: Query, owner: str, limit: int = 50) -> list[RunRecord]:
    sql = "SELECT * FROM curator_runs WHERE owner = %s ORDER BY created_at DESC LIMIT %s"
    return await db.records(RunRecord, sql, [owner, limit])


async def unfinished(db: Query) -> list[str]:
    return await db.values("SELECT id FROM curator_runs WHERE finished_at IS NULL ORDER BY created_at LIMIT 50")


async def mark_tidied(tx: Transaction, run_id: str) -> None:
    await tx.update("curator_runs", run_id, {"tidied": True})


async def finish(tx: Transaction, run_id: str, plan: list[PlannedChange], error: str | None = None) -> None:
    sql = "UPDATE curator_runs SET finished_at = now(), plan = %s, error = %s WHERE id = %s AND finished_at IS NULL"
    await tx.execute(sql, [jsonb([change.model_dump() for change in plan]), error, run_id])
    await tx.notify(topic(run_id))


async def idle_owners(db: Query) -> list[str]:
    """Those who have a fact or a learned skill, who are not at work, and who were not curated within the hour."""
    return await db.values(
        """SELECT owner FROM (SELECT owner FROM skills WHERE origin = 'agent'
                              UNION SELECT owner FROM facts) known
           WHERE NOT EXISTS (SELECT FROM turns t WHERE t.owner = known.owner AND t.kind = 'chat'
                             AND (t.status = 'running' OR t.finished_at > now() - interval '15 minutes'))
               AND NOT EXISTS (SELECT FROM curator_runs r WHERE r.owner = known.owner AND NOT r.dry_run
                               AND r.created_at > now() - interval '1 hour')"""
    )


async def days_in_use(db: Query, owner: str) -> list[date]:
    """The days on which the owner chatted. Jobs that run during a holiday do not age anything."""
    sql = """SELECT DISTINCT created_at::date AS day FROM turns
             WHERE owner = %s AND kind = 'chat' AND source <> 'background'"""
    return await db.values(sql, [owner])


async def undone(db: Query, owner: str) -> set[tuple[str, str]]:
    """What the owner has taken back or refused, by action and subject."""
    sql = """SELECT action, subject FROM changes WHERE owner = %s AND author = 'curator' AND state <> 'applied'
             UNION SELECT 'skill pinned', subject FROM changes WHERE owner = %s AND action = 'skill unpinned'"""
    refused = {(row["action"], row["subject"]) for row in await db.all(sql, [owner, owner])}
    merges = [subject for action, subject in refused if action == "skill merged"]
    return refused | {("skill merged", name) for subject in merges for name in subject.split(", ")}


async def failing_pins(db: Query, owner: str) -> set[int]:
    """The skills that the curator was the last to pin, and that have failed since, or at their latest judged use."""
    sql = """SELECT s.id FROM skills s, LATERAL (
                 SELECT author, created_at FROM changes c WHERE c.owner = s.owner AND action = 'skill pinned'
                     AND subject = s.name AND state = 'applied' ORDER BY id DESC LIMIT 1) pin
             WHERE s.owner = %s AND s.pinned AND pin.author = 'curator' AND EXISTS (
                 SELECT FROM skill_uses u WHERE u.skill_id = s.id AND NOT u.ok AND (u.created_at > pin.created_at
                     OR u.id = (SELECT max(id) FROM skill_uses WHERE skill_id = s.id AND ok IS NOT NULL)))"""
    return set(await db.values(sql, [owner]))


async def failed_last(db: Query, owner: str) -> set[int]:
    """The skills whose latest judged use was a failure."""
    sql = """SELECT skill_id FROM (SELECT DISTINCT ON (skill_id) skill_id, ok FROM skill_uses
                 WHERE owner = %s AND ok IS NOT NULL ORDER BY skill_id, id DESC) latest WHERE NOT ok"""
    return set(await db.values(sql, [owner]))
