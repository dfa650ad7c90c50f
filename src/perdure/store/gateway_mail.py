"""The gateway's inbox and outbox."""

from typing import Any
from uuid import UUID

from perdure.schemas.gateway import UndeliveredMessage
from perdure.store.database import Query, Row, Transaction

_OUTGOING = """o.id, o.platform, o.chat, o.state, o.turn_id, o.text, o.file_name, o.draft, o.pieces_sent,
    coalesce(c.context, '{}') AS context, CASE WHEN a.kind <> 'question' THEN a.id END AS approval"""


async def receive(db: Query, **columns: Any) -> bool:
    """False if the message has been here before."""
    return bool(await db.insert("gateway_inbox", columns, "DO NOTHING"))


async def recent_count(db: Query, owner: str, platform: str, account: str) -> int:
    sql = """SELECT count(*) AS n FROM gateway_inbox
             WHERE owner = %s AND platform = %s AND account = %s AND created_at > now() - interval '1 minute'"""
    return int((await db.one(sql, [owner, platform, account]))["n"])


async def unhandled(db: Query, owner: str) -> list[Row]:
    """The oldest message that waits in each chat."""
    sql = """SELECT DISTINCT ON (platform, chat) id, platform, chat FROM gateway_inbox
             WHERE owner = %s AND message IS NOT NULL ORDER BY platform, chat, id"""
    return await db.all(sql, [owner])


async def incoming(db: Query, owner: str, row_id: int) -> Row | None:
    sql = "SELECT * FROM gateway_inbox WHERE owner = %s AND id = %s AND message IS NOT NULL"
    return await db.first(sql, [owner, row_id])


async def handled(db: Query, row_id: int) -> None:
    await db.update("gateway_inbox", row_id, {"message": None})


async def post(db: Query, owner: str, platform: str, chat: str, key: str, **columns: Any) -> None:
    """Queue a message, unless one with this key was queued for the chat before."""
    row = {"owner": owner, "platform": platform, "chat": chat, "key": key, "state": "pending"} | columns
    await db.insert("gateway_outbox", row, "DO NOTHING")


async def expect(db: Query, owner: str, platform: str, chat: str, turn: str) -> None:
    """Have a turn's outcome sent to a chat."""
    await post(db, owner, platform, chat, f"turn:{turn}", state="expected", turn_id=turn)


async def unrouted_turns(db: Query, people: list[str]) -> list[Row]:
    return await db.all(
        """SELECT id, owner, session_id, profile -> 'extra' ->> 'deliver' AS target FROM turns t
           WHERE (profile -> 'extra' ? 'deliver' OR source = 'background') AND created_at > now() - interval '7 days'
             AND owner = ANY(%s) AND depth = 0 AND kind NOT IN ('review', 'agent')
             AND NOT EXISTS (SELECT FROM gateway_outbox o WHERE o.turn_id = t.id) ORDER BY created_at LIMIT 500""",
        [people],
    )


async def ended_turns(tx: Transaction, owner: str) -> list[Row]:
    return await tx.all(
        """SELECT o.id, o.platform, o.chat, t.status, t.reply, t.error, t.merged_into,
                  t.profile -> 'extra' -> 'job' AS job
           FROM gateway_outbox o JOIN turns t ON t.id = o.turn_id
           WHERE o.owner = %s AND o.state = 'expected' AND t.finished_at IS NOT NULL
           ORDER BY t.finished_at FOR UPDATE OF o""",
        [owner],
    )


async def fill(db: Query, row_id: UUID, text: str) -> None:
    sql = "UPDATE gateway_outbox SET text = %s, state = %s, position = nextval('gateway_order') WHERE id = %s"
    await db.all(sql, [text, "pending" if text else "sent", row_id])


async def unsent_approvals(db: Query, people: list[str]) -> list[Row]:
    """Each with the chat, if any, that waits for the turn at the top."""
    return await db.all(
        """SELECT DISTINCT ON (a.created_at, a.id) a.*, extract(epoch FROM now() - a.created_at)::float AS age,
                  o.platform, o.chat
           FROM approvals a JOIN turns t ON t.id = a.turn_id
           LEFT JOIN gateway_outbox o ON o.turn_id = t.root_id AND o.state = 'expected'
           WHERE a.state = 'pending' AND a.owner = ANY(%s)
             AND NOT EXISTS (SELECT FROM gateway_outbox s WHERE s.approval_id = a.id) ORDER BY a.created_at, a.id""",
        [people],
    )


async def asked_in(db: Query, owner: str, platform: str, chat: str, person: str) -> list[Row]:
    """A person's pending approvals and questions that were put to a chat."""
    return await db.all(
        """SELECT a.id, a.kind, a.choices, a.session_id AS session FROM gateway_outbox o
           JOIN approvals a ON a.id = o.approval_id WHERE o.owner = %s AND o.platform = %s AND o.chat = %s
           AND a.owner = %s AND a.state = 'pending' ORDER BY o.position""",
        [owner, platform, chat, person],
    )


async def turn_at_top(db: Query, person: str, approval: str) -> str | None:
    """None for a guest's turn and for a review, whose replies are not for whoever allowed them more money."""
    sql = """SELECT root_id FROM approvals a JOIN turns t ON t.id = a.turn_id
             WHERE a.id = %s AND t.owner = %s AND t.kind <> 'review'"""
    row = await db.first(sql, [approval, person])
    return row["root_id"] if row else None


async def outgoing(db: Query, owner: str, state: str) -> list[Row]:
    """Each chat's first message in a state, with the owner of its turn."""
    return await db.all(
        f"""SELECT DISTINCT ON (o.platform, o.chat) {_OUTGOING}, t.owner AS person, t.kind FROM gateway_outbox o
            LEFT JOIN gateway_chats c USING (owner, platform, chat) LEFT JOIN approvals a ON a.id = o.approval_id
            LEFT JOIN turns t ON t.id = o.turn_id
            WHERE o.owner = %s AND o.state = %s ORDER BY o.platform, o.chat, o.position""",
        [owner, state],
    )


async def file(db: Query, owner: str, row_id: UUID) -> bytes | None:
    row = await db.first("SELECT file FROM gateway_outbox WHERE owner = %s AND id = %s", [owner, row_id])
    return row["file"] if row else None


async def advance(db: Query, owner: str, row_id: UUID, columns: dict[str, Any]) -> Row | None:
    """Record progress, and return how the row stands. One that is sent or dropped keeps no text, and stays so."""
    if columns.get("state") == "sent":
        columns = columns | {"text": "", "file": None}
    stands = "state, draft, pieces_sent, error, unconfirmed_sends, unconfirmed_piece"
    if columns:
        changes = ", ".join(f"{name} = %s" for name in columns)
        sql = f"UPDATE gateway_outbox SET {changes} WHERE owner = %s AND id = %s AND state <> 'sent' RETURNING {stands}"
        if row := await db.first(sql, [*columns.values(), owner, row_id]):
            return row
    return await db.first(f"SELECT {stands} FROM gateway_outbox WHERE owner = %s AND id = %s", [owner, row_id])


async def undelivered(db: Query, owner: str, limit: int, id_start: str = "") -> list[UndeliveredMessage]:
    """Those that wait, in their order, and then those that were given up, the latest first."""
    rows = await db.all(
        """SELECT id, platform, chat, error, created_at, left(coalesce(nullif(text, ''), file_name, ''), 200) AS text,
                  CASE WHEN state = 'failed' AND unconfirmed_piece IS NOT NULL THEN 'unconfirmed'
                       ELSE state END AS state
           FROM gateway_outbox o WHERE owner = %s AND o.state IN ('pending', 'failed') AND starts_with(id::text, %s)
           ORDER BY CASE o.state WHEN 'pending' THEN position END NULLS LAST, position DESC LIMIT %s""",
        [owner, id_start, limit],
    )
    return [UndeliveredMessage(**row) for row in rows]


async def retry(db: Query, row_id: UUID) -> None:
    """A message that waits keeps its place. One that was given up goes to the end of its chat's queue."""
    await db.all("UPDATE gateway_outbox SET error = NULL WHERE id = %s AND state = 'pending'", [row_id])
    await db.all(
        """UPDATE gateway_outbox SET state = 'pending', error = NULL, position = nextval('gateway_order'),
               pieces_sent = coalesce(unconfirmed_piece, pieces_sent), unconfirmed_piece = NULL, unconfirmed_sends = 0
           WHERE id = %s AND state = 'failed'""",
        [row_id],
    )


async def drop(db: Query, owner: str, row_id: UUID) -> None:
    """The row stays, as if sent, or its turn's reply would be queued again."""
    await advance(db, owner, row_id, {"state": "sent", "error": "Dropped by the owner."})


async def backlog(db: Query, owner: str) -> list[Row]:
    return await db.all(
        """SELECT platform, count(*) FILTER (WHERE state = 'pending') AS pending,
                  count(*) FILTER (WHERE state = 'failed') AS failed,
                  (array_agg(error ORDER BY position DESC) FILTER (WHERE error IS NOT NULL))[1] AS last_error
           FROM gateway_outbox WHERE owner = %s AND state IN ('pending', 'failed') GROUP BY 1""",
        [owner],
    )


async def cursor(db: Query, owner: str, platform: str) -> str | None:
    row = await db.first("SELECT cursor FROM gateway_cursors WHERE owner = %s AND platform = %s", [owner, platform])
    return row["cursor"] if row else None


async def save_cursor(db: Query, owner: str, platform: str, value: str) -> None:
    row = {"owner": owner, "platform": platform, "cursor": value}
    await db.insert("gateway_cursors", row, "(owner, platform) DO UPDATE SET cursor = excluded.cursor")


async def prune(db: Query) -> None:
    """Rows outlive both the platforms' redeliveries and the week that `unrouted_turns` looks back."""
    old = "created_at < now() - interval '30 days'"
    await db.all(f"DELETE FROM gateway_inbox WHERE message IS NULL AND {old}")
    await db.all(f"DELETE FROM gateway_outbox WHERE state IN ('sent', 'failed') AND {old}")
    await db.all("DELETE FROM gateway_codes WHERE expires_at < now()")


async def last_place(db: Query, owner: str, session: str) -> tuple[str, str] | None:
    """The chat that a session's latest reply went to."""
    row = await db.first(
        """SELECT platform, chat FROM gateway_outbox o JOIN turns t ON t.id = o.turn_id
           WHERE o.owner = %s AND t.session_id = %s AND chat <> '' ORDER BY t.number DESC LIMIT 1""",
        [owner, session],
    )
    return (row["platform"], row["chat"]) if row else None
