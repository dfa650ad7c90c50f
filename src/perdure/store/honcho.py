"""Which turns have yet to be sent to Honcho."""

from datetime import datetime

from perdure.schemas.base import Schema
from perdure.store import reconciling
from perdure.store.database import Query, Transaction


class Exchange(Schema):
    id: str
    owner: str
    session_id: str
    text: str
    reply: str | None
    created_at: datetime


async def queue(tx: Transaction, owner: str, turn_id: str) -> None:
    await tx.insert("honcho_outbox", {"owner": owner, "turn_id": turn_id}, on_conflict="DO NOTHING")
    await reconciling.request(tx)


async def any_due(db: Query) -> bool:
    return await db.any("SELECT 1 FROM honcho_outbox WHERE due_at <= now() LIMIT 1")


async def claim(db: Query) -> list[Exchange]:
    """The oldest unsent turns. One that is not marked as sent comes up again after five minutes."""
    claimed = await db.records(
        Exchange,
        """UPDATE honcho_outbox o SET due_at = now() + interval '5 minutes' FROM turns t
           WHERE t.id = o.turn_id AND o.due_at <= now() AND o.turn_id IN
               (SELECT turn_id FROM honcho_outbox WHERE due_at <= now() ORDER BY due_at LIMIT 20)
           RETURNING t.id, t.owner, t.session_id, t.text, t.reply, t.created_at""",
    )
    return sorted(claimed, key=lambda exchange: exchange.created_at)


async def sent(db: Query, turn_id: str) -> None:
    await db.execute("DELETE FROM honcho_outbox WHERE turn_id = %s", [turn_id])
