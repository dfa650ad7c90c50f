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
    Quote,
    UndeliveredMessage,
)
from perdure.schemas.submission import Extra
from perdure.schemas.turns import TurnStatus
from perdure.store import approvals
from perdure.store.approvals import ApprovalRecord
from perdure.store.database import Query, Transaction
from perdure.store.inbox import KEY_START, InboxRecord

_OUTGOING = """o.id, o.platform, o.chat, o.state, o.turn_id, o.text, o.file_name, o.draft, o.pieces_sent, o.quiet,
    coalesce(i.context, CASE WHEN t.kind IS DISTINCT FROM 'job' THEN c.context END, '{}') AS context,
    CASE WHEN a.kind <> 'question' THEN a.id END AS approval, t.owner AS person, t.kind, t.started_at,
    coalesce(t.steps > 1 OR t.status <> 'completed' OR t.finished_at > t.started_at + interval '30 s', false)
        AS is_long"""
# The inbox row from which the turn %(turn)s came, if any.
_ORIGIN = f"SELECT substring(key FROM '^{KEY_START}([0-9]{{1,18}})$')::bigint FROM turns WHERE id = %(turn)s"
_IN_CHAT = "o.owner = %(owner)s AND o.platform = %(platform)s AND o.chat = %(chat)s"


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
    kind: str
    unread: str | None  # the start of its message, if it never began
    extra: Extra


class Reply(Schema):
    """The row that carries a turn's outcome."""

    platform: str
    chat: str
    text: str
    turn_id: str
    answers: int | None
    steps: int
    age: float  # in seconds, of its turn
    files_sent: list[str]  # the names of those that the turn has sent by itself


class QueuedTurn(Schema):
    """A message from a chat that waits behind another turn."""

    id: str
    platform: str
    chat: str
    answers: int | None
    is_behind_a_question: bool


class UnsentApproval(ApprovalRecord):
    """With the chat, if any, that waits for the turn at the top."""

    age: float
    platform: str | None
    chat: str | None
    answers: int | None


async def post(db: Query, owner: str, platform: str, chat: str, key: str, /, **columns: Any) -> None:
    """Queue a message, unless one with this key was queued for the chat before."""
    row = {"owner": owner, "platform": platform, "chat": chat, "key": key, "state": "pending"} | columns
    await db.insert("gateway_outbox", row, "DO NOTHING", back="id")


async def expect(db: Query, owner: str, platform: str, chat: str, turn: str) -> None:
    """Have a turn's outcome sent to a chat."""
    await post(
        db, owner, platform, chat, f"turn:{turn}", state="expected", turn_id=turn, answers=await origin(db, turn)
    )


async def origin(db: Query, turn: str) -> int | None:
    """The inbox row that started a turn."""
    row_id: int | None = await db.value(_ORIGIN, {"turn": turn})
    return row_id


async def has(db: Query, owner: str, key: str) -> bool:
    return await db.any("SELECT 1 FROM gateway_outbox WHERE owner = %s AND key = %s", [owner, key])


async def reply(db: Query, owner: str, row_id: UUID) -> Reply | None:
    """Only while it is being sent, and if its turn has completed."""
    sql = """SELECT o.platform, o.chat, o.text, o.turn_id, o.answers, t.steps,
                    extract(epoch FROM now() - coalesce(t.started_at, t.created_at))::float AS age,
                    ARRAY(SELECT file_name FROM gateway_outbox s
                          WHERE (s.owner, s.platform, s.chat) = (o.owner, o.platform, o.chat)
                            AND starts_with(s.key, 'call:') AND file_name IS NOT NULL
                            AND s.created_at >= t.started_at) AS files_sent
             FROM gateway_outbox o JOIN turns t ON t.id = o.turn_id
             WHERE o.owner = %s AND o.id = %s AND o.state = 'pending' AND t.status = 'completed'"""
    return await db.find(Reply, sql, [owner, row_id])


async def unacknowledged(db: Query, owner: str, seconds: float) -> list[QueuedTurn]:
    """Those that wait behind a turn of at least that age, and have not been told."""
    return await db.records(
        QueuedTurn,
        """SELECT t.id, o.platform, o.chat, o.answers,
                  EXISTS (SELECT FROM approvals a WHERE a.session_id = t.session_id AND a.state = 'pending')
                      AS is_behind_a_question
           FROM gateway_outbox o JOIN turns t ON t.id = o.turn_id
           WHERE o.owner = %s AND o.state = 'expected' AND o.answers IS NOT NULL
             AND t.status = 'queued' AND t.mode = 'queue' AND NOT t.stopping
             AND EXISTS (SELECT FROM turns e WHERE e.session_id = t.session_id AND e.finished_at IS NULL
                         AND e.number < t.number AND e.created_at <= now() - make_interval(secs => %s))
             AND NOT EXISTS (SELECT FROM gateway_outbox s
                             WHERE s.owner = o.owner AND s.key IN ('queued:' || t.id, 'inbox:' || o.answers))
           ORDER BY o.position""",
        [owner, seconds],
    )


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
        """SELECT o.id, o.platform, o.chat, t.status, t.reply, t.error, t.merged_into, t.kind,
                  CASE WHEN t.steps = 0 AND t.context = '{}' THEN left(t.text, 1000) END AS unread,
                  t.profile -> 'extra' AS extra
           FROM gateway_outbox o JOIN turns t ON t.id = o.turn_id
           WHERE o.owner = %s AND o.state = 'expected' AND t.finished_at IS NOT NULL
           ORDER BY t.finished_at FOR UPDATE OF o""",
        [owner],
    )


async def fill(db: Query, row_id: UUID, text: str) -> None:
    """With no text there is nothing to do, unless a draft has to be removed."""
    await db.execute(
        """UPDATE gateway_outbox SET text = %(text)s, position = nextval('gateway_order'),
               state = CASE WHEN %(text)s <> '' OR draft <> '' THEN 'pending' ELSE 'sent' END WHERE id = %(id)s""",
        {"text": db.redact(text), "id": row_id},
    )


async def unsent_approvals(db: Query, people: list[str]) -> list[UnsentApproval]:
    return await db.records(
        UnsentApproval,
        f"""SELECT DISTINCT ON (a.created_at, a.id) {approvals.COLUMNS},
                  extract(epoch FROM now() - a.created_at)::float AS age,
                  o.platform, o.chat, o.answers
           FROM approvals a JOIN turns t ON t.id = a.turn_id
           LEFT JOIN gateway_outbox o ON o.turn_id = t.root_id AND o.state = 'expected'
           WHERE a.state = 'pending' AND a.owner = ANY(%s)
             AND NOT EXISTS (SELECT FROM gateway_outbox s WHERE s.approval_id = a.id) ORDER BY a.created_at, a.id""",
        [people],
    )


async def asked_in(db: Query, owner: str, person: str, waiting: InboxRecord) -> list[AskedInChat]:
    """A person's pending approvals and questions that were put to a message's chat, or began its thread."""
    message = waiting.message
    return await db.records(
        AskedInChat,
        """SELECT a.id, a.kind, a.choices, a.subject, a.session_id AS session,
                  coalesce(o.tried_at <= %(arrival)s AND (o.state <> 'pending' OR o.error IS NULL), false) AS was_shown,
                  o.message_ids && %(replied_to)s::text[] AS is_replied_to,
                  EXISTS (SELECT FROM gateway_outbox later JOIN turns t ON t.id = later.turn_id
                          WHERE (later.owner, later.platform, later.chat) = (o.owner, o.platform, o.chat)
                            AND later.position > o.position AND later.state = 'sent'
                            AND t.kind = 'chat' AND t.session_id <> a.session_id) AS is_overtaken
           FROM approvals a JOIN gateway_outbox o ON o.approval_id = a.id
           WHERE a.owner = %(person)s AND a.state = 'pending' AND o.owner = %(owner)s AND o.platform = %(platform)s
             AND (o.chat = %(chat)s OR (starts_with(%(chat)s, o.chat || '/') AND %(thread)s = ANY(o.message_ids)))
           ORDER BY o.position""",
        {
            "owner": owner,
            "person": person,
            "platform": waiting.platform,
            "chat": waiting.chat,
            "arrival": waiting.created_at,
            "thread": message.thread_id,
            "replied_to": [message.reply_to.id if message.reply_to else message.thread_id],
        },
    )


async def quote(db: Query, owner: str, platform: str, chat: str, message_id: str) -> Quote | None:
    """One of the agent's messages, as far as its text is still kept."""
    return await db.find(
        Quote,
        f"""SELECT %(id)s AS id, true AS by_agent,
                   coalesce(nullif(o.text, ''), t.reply, a.subject, o.file_name, '') AS text
            FROM gateway_outbox o LEFT JOIN turns t ON t.id = o.turn_id LEFT JOIN approvals a ON a.id = o.approval_id
            WHERE {_IN_CHAT} AND %(id)s = ANY(o.message_ids)""",
        {"owner": owner, "platform": platform, "chat": chat, "id": message_id},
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
        f"""SELECT DISTINCT ON (o.platform, o.chat) {_OUTGOING} FROM gateway_outbox o
            LEFT JOIN gateway_chats c USING (owner, platform, chat) LEFT JOIN approvals a ON a.id = o.approval_id
            LEFT JOIN turns t ON t.id = o.turn_id
            LEFT JOIN gateway_inbox i ON (i.id, i.owner, i.platform, i.chat) = (o.answers, o.owner, o.platform, o.chat)
            WHERE o.owner = %s AND o.state = %s
            ORDER BY o.platform, o.chat, o.state = 'expected' AND t.kind <> 'chat', o.position""",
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
               message_ids = array_remove(message_ids || %(message_id)s::text, NULL),
               tried_at = CASE WHEN state = 'pending' AND pieces_sent = 0 AND %(pieces_sent)s::int IS NULL
                               THEN now() ELSE tried_at END,
               text = CASE WHEN %(state)s = 'sent' AND NOT %(may_yet_fail)s THEN '' ELSE text END,
               file = CASE WHEN %(state)s = 'sent' AND NOT %(may_yet_fail)s THEN NULL ELSE file END
           WHERE state <> 'sent' AND NOT (state = 'failed' AND %(may_yet_fail)s)
             AND owner = %(owner)s AND id = %(id)s""",
        given,
    )
    sql = f"SELECT {', '.join(Delivery.model_fields)} FROM gateway_outbox WHERE owner = %s AND id = %s"
    return await db.find(Delivery, sql, [owner, row_id])


async def fail_late(db: Query, owner: str, row_id: UUID, error: str) -> None:
    """The platform took the message, and now says that it did not arrive. A retry sends all of it."""
    await db.execute(
        """UPDATE gateway_outbox SET state = 'failed', error = %s, pieces_sent = 0
           WHERE owner = %s AND id = %s AND state IN ('pending', 'sent') AND (text <> '' OR file IS NOT NULL)""",
        [db.redact(error)[:1000], owner, row_id],
    )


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
    await db.execute(
        """UPDATE gateway_outbox SET text = '', file = NULL
           WHERE state = 'sent' AND tried_at < now() - interval '1 day' AND (text <> '' OR file IS NOT NULL)"""
    )


async def last_chat(db: Query, owner: str, session: str) -> tuple[str, str] | None:
    """The chat that a session's latest reply went to."""
    rows = await db.all(
        """SELECT platform, chat FROM gateway_outbox o JOIN turns t ON t.id = o.turn_id
           WHERE o.owner = %s AND t.session_id = %s AND chat <> '' ORDER BY t.number DESC LIMIT 1""",
        [owner, session],
    )
    return next(((row["platform"], row["chat"]) for row in rows), None)
