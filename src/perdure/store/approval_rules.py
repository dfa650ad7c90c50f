"""What the owner has allowed for good."""

from perdure.core.errors import NotFoundError
from perdure.core.ids import token
from perdure.schemas.approvals import Approval, ApprovalRule
from perdure.store.database import Query

_COLUMNS = ", ".join(ApprovalRule.model_fields)


async def add_for(db: Query, approval: Approval) -> None:
    await db.execute(
        """INSERT INTO approval_rules (id, owner, subject, backend, directory)
           SELECT %s, t.owner, %s, t.backend, s.directory FROM turns t JOIN sessions s ON s.id = t.session_id
           WHERE t.id = %s ON CONFLICT DO NOTHING""",
        [token(8), approval.subject, approval.turn],
    )


async def cover(db: Query, owner: str, backend: str, directory: str, subject: str) -> bool:
    return await db.any(
        "SELECT id FROM approval_rules WHERE owner = %s AND backend = %s AND directory = %s AND subject = %s",
        [owner, backend, directory, db.redact(subject)],
    )


async def of_owner(db: Query, owner: str) -> list[ApprovalRule]:
    sql = f"SELECT {_COLUMNS} FROM approval_rules WHERE owner = %s ORDER BY created_at"
    return await db.records(ApprovalRule, sql, [owner])


async def remove(db: Query, owner: str, rule_id: str) -> ApprovalRule:
    sql = f"DELETE FROM approval_rules WHERE owner = %s AND id = %s RETURNING {_COLUMNS}"
    removed = await db.find(ApprovalRule, sql, [owner, rule_id])
    if not removed:
        raise NotFoundError(f"No rule {rule_id!r}. `perdure rules list` shows them.")
    return removed
