"""The gateway's outbox."""

from typing import Any
from uuid import UUID

from perdure.schemas.base import Schema
from perdure.schemas.gateway import (
    AskedInChat,
    Backlog,
    Delivery,
    DeliveryProgress,
    Outgoing,
    OutgoingState,
    UndeliveredMessage,
)
from perdure.schemas.submission import Extra
from perdure.schemas.turns import TurnStatus
from perdure.store import approvals
from perdure.store.approvals import ApprovalRecord
from perdure.store.database import Query, Transaction

_OUTGOING = """o.id, o.platform, o.chat, o.state, o.turn_id, o.text, o.file_name, o.draft, o.pieces_sent,
    coalesce(c.context, '{}') AS context, CASE WHEN a.kind <> 'question' THEN a.id END AS approval"""


class UnroutedTurn(Schema):
    id: str
    owner: str
    session_id: str
    target: str | None


class EndedTurn(Schema):
    """With the row that expects its reply."""

    id: UUID
    platform: str
    chat: str
    status: TurnStatus
    reply: str | None
    error: str | None
    merged_into: str | None
    extra: Extra


class UnsentApproval(ApprovalRecord):
    """With the chat, if any, that waits for the turn at the top."""

    age: float
    platform: str | None
    chat: str | None


async def post(db: Query, owner: str, platform: str, chat: str, key: str, **columns: Any) -> None:
    """Queue a message, unless one with this key was queued for the chat before."""
    row = {"owner": owner, "platform": platform, "chat": chat, "key": key, "state": "pending"} | columns
    await db.insert("gateway_outbox", row, "DO NOTHING", back="id")


async def expect(db: Query, owner: str, platform: str, chat: str, turn: str) -> None:
    """Have a turn's outcome sent to a chat."""
    await post(db, owner, platform, chat, f"turn:{turn}", state="expected", turn_id=turn)


async def unrouted_turns(db: Query, people: list[str]) -> list[UnroutedTurn]:
    return await db.records(
        UnroutedTurn,
        """SELECT id, owner, session_id, profile -> 'extra' ->> 'deliver' AS target FROM turns t
           WHERE (profile -> 'extra' ? 'deliver' OR source = 'background') AND created_at > now() - interval '7 days'
             AND owner = ANY(%s) AND depth = 0 AND kind NOT IN ('review', 'agent', 'replay')
             AND NOT EXISTS (SELECT FROM gateway_outbox o WHERE o.turn_id = t.id) ORDER BY created_at LIMIT 500""",
        [people],
    )


async def ended_turns(tx: Transaction, owner: str) -> list[EndedTurn]:
    return await tx.records(
        EndedTurn,
        """SELECT o.id, o.platform, o.chat, t.status, t.reply, t.error, t.merged_into,
                  t.profile -> 'extra' AS extra
           FROM gateway_outbox o JOIN turns t ON t.id = o.turn_id
           WHERE o.owner = %s AND o.state = 'expected' AND t.finished_at IS NOT NULL
           ORDER BY t.finished_at FOR UPDATE OF o""",
        [owner],
    )


async def fill(db: Query, row_id: UUID, text: str) -> None:
    sql = "UPDATE gateway_outbox SET text = %s, state = %s, position = nextval('gateway_order') WHERE id = %s"
    await db.execute(sql, [db.redact(text), "pending" if text else "sent", row_id])


async def unsent_approvals(db: Query, people: list[str]) -> list[UnsentApproval]:
    return await db.records(
        UnsentApproval,
        f"""SELECT DISTINCT ON (a.created_at, a.id) {approvals.COLUMNS},
                  extract(epoch FROM now() - a.created_at)::float AS age,
                  o.platform, o.chat
           FROM approvals a JOIN turns t ON t.id = a.turn_id
           LEFT JOIN gateway_outbox o ON o.turn_id = t.root_id AND o.state = 'expected'
           WHERE a.state = 'pending' AND a.owner = ANY(%s)
             AND NOT EXISTS (SELECT FROM gateway_outbox s WHERE s.approval_id = a.id) ORDER BY a.created_at, a.id""",
        [people],
    )


async def asked_in(db: Query, owner: str, platform: str, chat: str, person: str) -> list[AskedInChat]:
    """A person's pending approvals and questions that were put to a chat."""
    return await db.records(
        AskedInChat,
        """SELECT a.id, a.kind, a.choices, a.session_id AS session FROM gateway_outbox o
           JOIN approvals a ON a.id = o.approval_id WHERE o.owner = %s AND o.platform = %s AND o.chat = %s
           AND a.owner = %s AND a.state = 'pending' ORDER BY o.position""",
        [owner, platform, chat, person],
    )


async def turn_at_top(db: Query, person: str, approval: str) -> str | None:
    """None for a guest's turn and for a review, whose replies are not for whoever allowed them more money."""
    sql = """SELECT root_id FROM approvals a JOIN turns t ON t.id = a.turn_id
             WHERE a.id = %s AND t.owner = %s AND t.kind <> 'review'"""
    turn_id: str | None = await db.value(sql, [approval, person])
    return turn_id


async def outgoing(db: Query, owner: str, state: OutgoingState) -> list[Outgoing]:
    """Each chat's first message in a state, with the owner of its turn."""
    return await db.records(
        Outgoing,
        f"""SELECT DISTINCT ON (o.platform, o.chat) {_OUTGOING}, t.owner AS person, t.kind FROM gateway_outbox o
            LEFT JOIN gateway_chats c USING (owner, platform, chat) LEFT JOIN approvals a ON a.id = o.approval_id
            LEFT JOIN turns t ON t.id = o.turn_id
            WHERE o.owner = %s AND o.state = %s ORDER BY o.platform, o.chat, o.position""",
        [owner, state],
    )


async def file(db: Query, owner: str, row_id: UUID) -> bytes | None:
    data: bytes | None = await db.value("SELECT file FROM gateway_outbox WHERE owner = %s AND id = %s", [owner, row_id])
    return data


async def advance(db: Query, owner: str, row_id: UUID, progress: DeliveryProgress) -> Delivery | None:
    """Record progress, and return how the row stands. One that is sent or dropped keeps no text, and stays so."""
    error = progress.error and db.redact(progress.error)[:1000]
    given = progress.model_dump() | {"owner": owner, "id": row_id, "error": error}
    await db.execute(
        """UPDATE gateway_outbox SET state = coalesce(%(state)s, state), draft = coalesce(%(draft)s, draft),
               error = coalesce(%(error)s, error), pieces_sent = coalesce(%(pieces_sent)s, pieces_sent),
               unconfirmed_sends = coalesce(%(unconfirmed_sends)s, unconfirmed_sends),
               unconfirmed_piece = coalesce(%(unconfirmed_piece)s, unconfirmed_piece),
               text = CASE WHEN %(state)s = 'sent' THEN '' ELSE text END,
               file = CASE WHEN %(state)s = 'sent' THEN NULL ELSE file END
           WHERE state <> 'sent' AND owner = %(owner)s AND id = %(id)s""",
        given,
    )
    sql = f"SELECT {', '.join(Delivery.model_fields)} FROM gateway_outbox WHERE owner = %s AND id = %s"
    return await db.find(Delivery, sql, [owner, row_id])


async def undelivered(db: Query, owner: str, limit: int, id_start: str = "") -> list[UndeliveredMessage]:
    """Those that wait, in their order, and then those that were given up, the latest first."""
    return await db.records(
        UndeliveredMessage,
        """SELECT id, platform, chat, error, created_at, left(coalesce(nullif(text, ''), file_name, ''), 200) AS text,
                  CASE WHEN state = 'failed' AND unconfirmed_piece IS NOT NULL THEN 'unconfirmed'
                       ELSE state END AS state
           FROM gateway_outbox o WHERE owner = %s AND o.state IN ('pending', 'failed') AND starts_with(id::text, %s)
           ORDER BY CASE o.state WHEN 'pending' THEN position END NULLS LAST, position DESC LIMIT %s""",
        [owner, id_start, limit],
    )


async def retry(db: Query, row_id: UUID) -> None:
    """A message that waits keeps its place. One that was given up goes to the end of its chat's queue."""
    await db.execute("UPDATE gateway_outbox SET error = NULL WHERE id = %s AND state = 'pending'", [row_id])
    await db.execute(
        """UPDATE gateway_outbox SET state = 'pending', error = NULL, position = nextval('gateway_order'),
               pieces_sent = coalesce(unconfirmed_piece, pieces_sent), unconfirmed_piece = NULL, unconfirmed_sends = 0
           WHERE id = %s AND state = 'failed'""",
        [row_id],
    )


async def drop(db: Query, owner: str, row_id: UUID) -> None:
    """The row stays, as if sent, or its turn's reply would be queued again."""
    await advance(db, owner, row_id, DeliveryProgress(state="sent", error="Dropped by the owner."))


async def backlog(db: Query, owner: str) -> list[Backlog]:
    return await db.records(
        Backlog,
        """SELECT platform, count(*) FILTER (WHERE state = 'pending') AS pending,
                  count(*) FILTER (WHERE state = 'failed') AS failed,
                  (array_agg(error ORDER BY position DESC) FILTER (WHERE error IS NOT NULL))[1] AS last_error
           FROM gateway_outbox WHERE owner = %s AND state IN ('pending', 'failed') GROUP BY 1""",
        [owner],
    )


async def prune(db: Query) -> None:
    """Rows outlive the week that `unrouted_turns` looks back."""
    sql = "DELETE FROM gateway_outbox WHERE state IN ('sent', 'failed') AND created_at < now() - interval '30 days'"
    await db.execute(sql)


async def last_chat(db: Query, owner: str, session: str) -> tuple[str, str] | None:
    """The chat that a session's latest reply went to."""
    rows = await db.all(
        """SELECT platform, chat FROM gateway_outbox o JOIN turns t ON t.id = o.turn_id
           WHERE o.owner = %s AND t.session_id = %s AND chat <> '' ORDER BY t.number DESC LIMIT 1""",
        [owner, session],
    )
    return next(((row["platform"], row["chat"]) for row in rows), None)
