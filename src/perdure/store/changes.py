"""The log of what was learned."""

from datetime import datetime
from typing import Any, Literal

from psycopg.sql import SQL, Identifier

from perdure.core.errors import NotFoundError
from perdure.schemas.base import Schema
from perdure.schemas.changes import Change, ChangeState
from perdure.store import facts
from perdure.store.database import Query, Transaction, jsonb

Table = Literal["facts", "skills"]
Columns = dict[str, Any]
_NEXT_VERB = {"applied": "undo", "pending": "approve"}


class Edit(Schema):
    """Some columns of one row, before and after."""

    table: Table
    id: int
    before: Columns
    after: Columns
    jobs: dict[str, list[str]] = {}  # of a merged skill: the jobs that named it, each with the skills that it had


class ChangeRecord(Schema):
    id: int
    author: str
    action: str
    subject: str
    reason: str
    edits: list[Edit]
    state: ChangeState
    held: str
    turn_id: str | None
    run_id: str | None
    created_at: datetime

    def public(self) -> Change:
        verb = _NEXT_VERB.get(self.state) if self.edits else None  # one with no edits is a notice
        command = verb and f"perdure learned {verb} {self.id}"
        return Change.of(self, held=self.held or None, turn=self.turn_id, run=self.run_id, command=command)


async def lock(tx: Transaction, owner: str) -> None:
    """One owner's memory and skills change in one transaction at a time."""
    await tx.execute("SELECT pg_advisory_xact_lock(20, hashtext(%s))", [owner])


async def add(tx: Transaction, edits: list[Edit], **columns: Any) -> ChangeRecord:
    stored = jsonb([edit.model_dump(exclude_defaults=True) for edit in edits])
    return await tx.add(ChangeRecord, "changes", columns | {"edits": stored})


async def get(db: Query, owner: str, change_id: int) -> ChangeRecord:
    change = await db.find(ChangeRecord, "SELECT * FROM changes WHERE owner = %s AND id = %s", [owner, change_id])
    if not change:
        raise NotFoundError(f"No change {change_id}. `perdure learned` lists them.")
    return change


async def recent(
    db: Query,
    owner: str,
    limit: int | None = None,
    state: ChangeState | None = None,
    turn: str | None = None,
    run: str | None = None,
) -> list[ChangeRecord]:
    return await db.records(
        ChangeRecord,
        """SELECT * FROM changes WHERE owner = %(owner)s AND state = coalesce(%(state)s, state)
               AND (%(turn)s::text IS NULL OR turn_id = %(turn)s) AND (%(run)s::text IS NULL OR run_id = %(run)s)
           ORDER BY id DESC LIMIT %(limit)s""",
        {"owner": owner, "state": state, "turn": turn, "run": run, "limit": limit},
    )


async def about(db: Query, owner: str, table: Table, row_id: int) -> list[ChangeRecord]:
    sql = "SELECT * FROM changes WHERE owner = %s AND edits @> %s ORDER BY id"
    return await db.records(ChangeRecord, sql, [owner, jsonb([{"table": table, "id": row_id}])])


async def mark(tx: Transaction, change_id: int, state: ChangeState) -> None:
    await tx.update("changes", change_id, {"state": state})


async def explain(tx: Transaction, change: ChangeRecord, more: str, held: str) -> None:
    """Add to its reason, and say anew why it waits, if it does."""
    await tx.update("changes", change.id, {"reason": f"{change.reason} {more}", "held": held})


async def present_columns(db: Query, edit: Edit) -> Columns | None:
    """Of the row that it edits, or None if that is gone."""
    sql = SQL("SELECT * FROM {} WHERE id = %s").format(Identifier(edit.table)).as_string()
    return next(iter(await db.all(sql, [edit.id])), None)


async def write(tx: Transaction, edit: Edit, columns: Columns) -> None:
    await tx.update(edit.table, edit.id, columns)
    is_new = edit.before.get("state") == "inactive" and columns == edit.after
    if edit.table == "facts" and "state" in columns and not is_new:
        await facts.tell_open_sessions(tx, edit.id)


async def any_untold(db: Query, owner: str) -> bool:
    return await db.any("SELECT 1 FROM changes WHERE owner = %s AND NOT told LIMIT 1", [owner])


async def take_untold(tx: Transaction, owner: str, turn_id: str | None = None) -> list[ChangeRecord]:
    """Those that still stand or wait. From now on they count as told."""
    return await tx.records(
        ChangeRecord,
        """WITH taken AS (
               UPDATE changes SET told = true
               WHERE owner = %(owner)s AND NOT told AND (%(turn)s::text IS NULL OR turn_id = %(turn)s) RETURNING *)
           SELECT * FROM taken WHERE state IN ('applied', 'pending') ORDER BY id""",
        {"owner": owner, "turn": turn_id},
    )


async def skills_saved_in(db: Query, turn_ids: list[str]) -> list[str]:
    sql = "SELECT DISTINCT subject FROM changes WHERE turn_id = ANY(%s) AND starts_with(action, 'skill')"
    return await db.values(sql, [turn_ids])
