"""The log of what was learned."""

from typing import Any

from perdure.core.errors import NotFoundError
from perdure.store.database import Query, Row, Transaction, jsonb

_TABLES = {"facts": "facts", "skills": "skills"}


async def lock(tx: Transaction, owner: str) -> None:
    """One owner's memory and skills change in one transaction at a time."""
    await tx.all("SELECT pg_advisory_xact_lock(20, hashtext(%s))", [owner])


async def add(tx: Transaction, edits: list[Row], **columns: Any) -> Row:
    row = await tx.insert("changes", columns | {"edits": jsonb(edits)})
    assert row
    return row


async def get(db: Query, owner: str, change_id: int) -> Row:
    row = await db.first("SELECT * FROM changes WHERE owner = %s AND id = %s", [owner, change_id])
    if not row:
        raise NotFoundError(f"No change {change_id}. `perdure learned` lists them.")
    return row


async def recent(
    db: Query, owner: str, limit: int, state: str | None = None, turn: str | None = None, run: str | None = None
) -> list[Row]:
    return await db.all(
        """SELECT * FROM changes WHERE owner = %(owner)s AND state = coalesce(%(state)s, state)
               AND (%(turn)s::text IS NULL OR turn_id = %(turn)s) AND (%(run)s::text IS NULL OR run_id = %(run)s)
           ORDER BY id DESC LIMIT %(limit)s""",
        {"owner": owner, "state": state, "turn": turn, "run": run, "limit": limit},
    )


async def about(db: Query, owner: str, table: str, row_id: int) -> list[Row]:
    sql = "SELECT * FROM changes WHERE owner = %s AND edits @> %s ORDER BY id"
    return await db.all(sql, [owner, jsonb([{"table": table, "id": row_id}])])


async def mark(tx: Transaction, change_id: int, state: str) -> None:
    await tx.update("changes", change_id, {"state": state})


async def target(db: Query, edit: Row) -> Row | None:
    return await db.first(f"SELECT * FROM {_TABLES[edit['table']]} WHERE id = %s", [edit["id"]])


async def write(tx: Transaction, edit: Row, side: str) -> None:
    await tx.update(_TABLES[edit["table"]], edit["id"], edit[side])
