"""Which turns have been sent to Honcho."""

from perdure.store.database import Query, Row, Transaction

TOPIC = "honcho"


async def queue(tx: Transaction, owner: str, turn_id: str) -> None:
    await tx.insert("honcho_outbox", {"owner": owner, "turn_id": turn_id}, on_conflict="DO NOTHING")
    await tx.notify(TOPIC)


async def claim(db: Query) -> list[Row]:
    """The oldest unsent turns. One that is not marked as sent comes up again after five minutes."""
    rows = await db.all(
        """UPDATE honcho_outbox o SET due_at = now() + interval '5 minutes' FROM turns t
           WHERE t.id = o.turn_id AND o.due_at <= now() AND o.turn_id IN
               (SELECT turn_id FROM honcho_outbox WHERE due_at <= now() ORDER BY due_at LIMIT 20)
           RETURNING t.id, t.owner, t.session_id, t.text, t.reply, t.created_at"""
    )
    return sorted(rows, key=lambda row: row["created_at"])


async def sent(db: Query, turn_id: str) -> None:
    await db.all("DELETE FROM honcho_outbox WHERE turn_id = %s", [turn_id])
