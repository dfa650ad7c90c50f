"""The attempts of workflows. Each is a turn, and this is what it has besides."""

import json
from datetime import datetime
from typing import Any

from perdure.core.errors import NotFoundError
from perdure.schemas.base import Schema
from perdure.schemas.workflows import Workflow
from perdure.store.database import Query, Transaction

_LATEST = """SELECT DISTINCT ON (s.workflow) s.workflow, w.title AS name, t.status, t.id AS turn, t.number AS attempt,
        t.error, w.created_at, t.finished_at
    FROM scripts s JOIN turns t ON t.id = s.id JOIN sessions w ON w.id = s.workflow"""


class ScriptRecord(Schema):
    id: str
    workflow: str
    inputs: str
    seed: str
    began_at: datetime
    zone: str
    started_by: str | None
    calls: int
    handed: int
    line: int
    result: str | None
    error: str | None

    @property
    def has_begun(self) -> bool:
        return self.line > 0

    @property
    def is_over(self) -> bool:
        """Its sub-agents and tools may still be at work."""
        return self.result is not None or self.error is not None


class Spent(Schema):
    cost: float | None
    tokens: int


async def add(tx: Transaction, **columns: Any) -> None:
    await tx.insert("scripts", columns, back="id")


async def get(db: Query, turn_id: str) -> ScriptRecord:
    script = await db.find(ScriptRecord, "SELECT * FROM scripts WHERE id = %s", [turn_id])
    if not script:
        raise NotFoundError(f"The turn {turn_id} runs no script.")
    return script


async def change(tx: Transaction, turn_id: str, **columns: Any) -> None:
    await tx.update("scripts", turn_id, columns)


async def named(db: Query, owner: str, name: str) -> Workflow:
    """By its id, or else the latest of that name."""
    found = await db.find(
        Workflow,
        f"""SELECT * FROM ({_LATEST} WHERE s.owner = %(owner)s AND %(name)s IN (w.id, w.title)
                           ORDER BY s.workflow, t.number DESC) latest
            ORDER BY workflow = %(name)s DESC, created_at DESC LIMIT 1""",
        {"owner": owner, "name": name},
    )
    if not found:
        raise NotFoundError(f"No workflow {name!r}. `perdure workflow list` shows them.")
    if found.status != "completed":
        return found
    return Workflow.of(found, result=json.loads((await get(db, found.turn)).result or "null"))


async def listed(db: Query, owner: str, limit: int, root: str | None = None) -> list[Workflow]:
    """Those that have not ended come first. `root` keeps to those of one conversation."""
    return await db.records(
        Workflow,
        f"""SELECT * FROM ({_LATEST} WHERE s.owner = %s AND w.root_id = coalesce(%s, w.root_id)
                           ORDER BY s.workflow, t.number DESC) latest
            ORDER BY finished_at IS NULL DESC, created_at DESC LIMIT %s""",
        [owner, root, limit],
    )


async def count_unfinished(db: Query, owner: str) -> int:
    sql = "SELECT count(*) FROM turns WHERE owner = %s AND kind = 'workflow' AND finished_at IS NULL"
    return int(await db.value(sql, [owner]))


async def spent(db: Query, workflow: str) -> Spent:
    return await db.record(
        Spent,
        """SELECT sum(u.cost) AS cost, coalesce(sum(u.prompt_tokens::bigint + u.completion_tokens), 0) AS tokens
           FROM scripts s JOIN turns t ON t.root_id = s.id JOIN usage u ON u.turn_id = t.id
           WHERE s.workflow = %s AND u.state <> 'open'""",
        [workflow],
    )


async def note_progress(tx: Transaction, turn_id: str, is_at_work: bool) -> None:
    """A script waits unless a sub-agent or a tool is at work for it, and also while it has a question open."""
    await tx.execute(
        """UPDATE turns t SET restarts = 0, crashes = 0, status = CASE WHEN %s AND NOT EXISTS (
               SELECT FROM approvals a WHERE a.turn_id = t.id AND a.state = 'pending') THEN 'running' ELSE 'waiting' END
           WHERE id = %s""",
        [is_at_work, turn_id],
    )
