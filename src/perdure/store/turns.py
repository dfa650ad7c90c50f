"""Turns: the inbox, progress and outcome. Whoever writes to a running turn first passes `hold`."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from perdure.core import ids
from perdure.core.errors import NotFoundError, SupersededError
from perdure.core.requests import TurnRef
from perdure.core.settings import Settings, snapshot
from perdure.schemas.submission import Profile, Submission
from perdure.store import events, usage
from perdure.store.database import Database, Query, Row, Transaction, jsonb
from perdure.store.sessions import SessionRecord

WAKE_TOPIC = "wake"
# What `hold` does, for a write of one statement: this query has a row only while %(turn)s is at %(epoch)s.
HELD = """SELECT id, owner, session_id FROM turns
          WHERE id = %(turn)s AND epoch = %(epoch)s AND NOT stopping AND finished_at IS NULL FOR NO KEY UPDATE"""


@dataclass(frozen=True)
class TurnRecord:
    """The parts of a turn that never change."""

    id: str
    owner: str
    session_id: str
    number: int
    kind: str
    source: str
    text: str
    profile: Profile
    settings: Settings
    environment: dict[str, str]
    backend: str
    parent_id: str | None
    root_id: str
    depth: int
    fanout: str | None
    created_at: datetime
    account: str  # the turn whose budget it spends
    prepared: bool  # until then, its settings lack what the model's server says

    @classmethod
    def of(cls, row: Row) -> "TurnRecord":
        parsed: Row = {"profile": Profile(**row["profile"]), "settings": Settings(**row["settings"])}
        parsed |= {"account": row["account"] or row["root_id"], "prepared": bool(row["context"])}
        columns = row | parsed
        return cls(**{name: columns[name] for name in cls.__annotations__})


_PROGRESS = """id, session_id, kind, source, status, epoch, stopping, reply, error, steps, restarts, overflows,
    repetition, merged_into, awaits, created_at, started_at, finished_at"""
# Joined to turns named t: what each has used with its sub-agents, and whether any of them waits for money.
_WITH_TOTALS = f"""LATERAL (
    WITH RECURSIVE tree AS (
        SELECT t.id, t.awaits, t.finished_at
        UNION ALL SELECT c.id, c.awaits, c.finished_at FROM turns c JOIN tree ON c.parent_id = tree.id
        WHERE NOT t.reports_own_usage)
    SELECT {usage.SUMS},
           EXISTS (SELECT FROM tree JOIN approvals a ON a.id = tree.awaits
                   WHERE tree.finished_at IS NULL AND a.state = 'pending') AS awaits_money
    FROM tree JOIN usage u ON u.turn_id = tree.id WHERE u.state <> 'open') totals"""
_STEERING = "finished_at IS NULL AND status = 'queued' AND mode = 'steer'"


async def add(
    tx: Transaction,
    session: SessionRecord,
    submission: Submission,
    settings: Settings,
    *,
    kind: str | None = None,
    parent: TurnRecord | None = None,
    fanout: str | None = None,
    wake: bool = True,
    paid_by: TurnRecord | None = None,
) -> TurnRecord:
    """Queue a turn. Its conversation is woken when the transaction commits, unless a fan-out is to run it.

    It spends the budget of its parent, or of the turn that it is `paid_by`.
    """
    payer = paid_by or parent
    counted = await tx.one(
        "UPDATE sessions SET turn_count = turn_count + 1, updated_at = now() WHERE id = %s RETURNING turn_count",
        [session.id],
    )
    turn_id = ids.turn_id(session.id, counted["turn_count"])
    row = await tx.insert(
        "turns",
        {
            "id": turn_id,
            "owner": session.owner,
            "session_id": session.id,
            "number": counted["turn_count"],
            "kind": kind or session.kind,
            "source": submission.source,
            "key": submission.key,
            "mode": submission.mode,
            "text": submission.text,
            "images": jsonb([image.model_dump() for image in submission.images]),
            "profile": submission.profile.model_dump(),
            "settings": snapshot(settings),
            "environment": submission.environment,
            "backend": session.backend or settings.agent.backend,
            "parent_id": parent and parent.id,
            "root_id": parent.root_id if parent else turn_id,
            "depth": parent.depth + 1 if parent else 0,
            "fanout": fanout,
            "account": payer and payer.account,
        },
    )
    assert row
    await tx.notify(f"session:{session.id}")
    if wake and not fanout:
        await tx.notify(WAKE_TOPIC, {"session": session.id, "kind": session.kind})
    return TurnRecord.of(row)


async def wake_turn(db: Query, turn_id: str) -> None:
    await db.notify(WAKE_TOPIC, {"turn": turn_id})


async def with_key(tx: Transaction, owner: str, key: str) -> TurnRecord | None:
    """The turn that was submitted under a key. Others with the same key wait until this transaction ends."""
    await tx.all("SELECT pg_advisory_xact_lock(2, hashtext(%s))", [f"{owner} {key}"])
    row = await tx.first("SELECT * FROM turns WHERE owner = %s AND key = %s", [owner, key])
    return TurnRecord.of(row) if row else None


async def get(db: Query, turn_id: str) -> TurnRecord:
    return TurnRecord.of(_found(turn_id, await db.first("SELECT * FROM turns WHERE id = %s", [turn_id])))


async def progress(db: Query, turn_id: str, owner: str | None = None) -> Row:
    """The parts of a turn that change."""
    sql = f"SELECT {_PROGRESS} FROM turns WHERE id = %s AND owner = coalesce(%s, owner)"
    return _found(turn_id, await db.first(sql, [turn_id, owner]))


async def report(db: Query, turn_id: str) -> Row:
    """The progress, with the totals."""
    sql = f"SELECT {_PROGRESS}, totals.* FROM turns t, {_WITH_TOTALS} WHERE id = %s"
    return _found(turn_id, await db.first(sql, [turn_id]))


async def before_step(db: Query, turn_id: str) -> Row:
    """The progress, and whether `calls.unfinished` and `steering` would find anything, which they seldom do."""
    sql = f"""SELECT {_PROGRESS}, EXISTS (SELECT FROM tool_calls WHERE turn_id = t.id AND ok IS NULL) AS calling,
                  EXISTS (SELECT FROM turns WHERE session_id = t.session_id AND {_STEERING}) AS steered
              FROM turns t WHERE id = %s"""
    return _found(turn_id, await db.first(sql, [turn_id]))


def _found(turn_id: str, row: Row | None) -> Row:
    if not row:
        raise NotFoundError(f"No turn {turn_id!r}. `perdure sessions show SESSION` lists a session's turns.")
    return row


async def of_session(db: Query, session_id: str, after: int = 0) -> list[Row]:
    sql = f"""SELECT {_PROGRESS}, totals.*, number, text, context - 'instructions' AS context
              FROM turns t, {_WITH_TOTALS} WHERE session_id = %s AND number > %s ORDER BY number"""
    return await db.all(sql, [session_id, after])


async def unfinished(db: Query, session_id: str) -> list[Row]:
    sql = """SELECT id, number, kind, status, fanout, left(text, 400) AS text FROM turns
             WHERE session_id = %s AND finished_at IS NULL ORDER BY number"""
    return await db.all(sql, [session_id])


async def lock(tx: Transaction, turn_id: str) -> Row:
    return _found(turn_id, await tx.first(f"SELECT {_PROGRESS} FROM turns WHERE id = %s FOR NO KEY UPDATE", [turn_id]))


@asynccontextmanager
async def hold(db: Database, ref: TurnRef) -> AsyncIterator[tuple[Transaction, Row]]:
    """A transaction in which the turn is locked and known not to have been stopped or restarted."""
    async with db.transaction() as tx:
        yield tx, current(ref, await lock(tx, ref.turn))


def current(ref: TurnRef, row: Row) -> Row:
    if row["epoch"] != ref.epoch or row["stopping"] or row["finished_at"]:
        raise superseded(ref)
    return row


def superseded(ref: TurnRef) -> SupersededError:
    return SupersededError(f"Turn {ref.turn} was stopped or restarted.")


async def begin(db: Query, turn_id: str) -> Row:
    """Start or restart a turn under a new epoch. An ended turn stays as it is."""
    row = await db.first(
        f"""UPDATE turns SET epoch = epoch + 1, restarts = restarts + 1, started_at = coalesce(started_at, now()),
                status = CASE status WHEN 'queued' THEN 'running' ELSE status END
            WHERE id = %s AND finished_at IS NULL RETURNING {_PROGRESS}""",
        [turn_id],
    )
    return row or await progress(db, turn_id)


async def change(db: Query, turn_id: str, **columns: Any) -> None:
    await db.update("turns", turn_id, columns)


async def advance(tx: Transaction, turn_id: str, said: Row, reply: str | None = None, error: str | None = None) -> None:
    """Count a stored reply as the step `said["step"]`, and tell followers of it."""
    await tx.all(
        """UPDATE turns SET steps = %s, overflows = 0, restarts = 0, reply = coalesce(%s, reply),
               error = coalesce(%s, error) WHERE id = %s RETURNING emit(id, 'message', %s)""",
        [said["step"], reply, error, turn_id, said],
    )


async def images(db: Query, turn_id: str) -> list[dict[str, str]]:
    return list((await db.one("SELECT images FROM turns WHERE id = %s", [turn_id]))["images"])


async def context(db: Query, turn_id: str) -> dict[str, Any]:
    return dict((await db.one("SELECT context FROM turns WHERE id = %s", [turn_id]))["context"])


async def steering(db: Query, session_id: str) -> list[Row]:
    """Messages that wait to join the session's running turn."""
    sql = f"SELECT id, number, text, images FROM turns WHERE session_id = %s AND {_STEERING} ORDER BY number"
    return await db.all(sql, [session_id])


async def merge(tx: Transaction, turn_id: str, into: str) -> bool:
    row = await tx.first(
        """UPDATE turns SET merged_into = %s, status = 'completed', finished_at = now()
           WHERE id = %s AND status = 'queued' AND NOT stopping RETURNING session_id""",
        [into, turn_id],
    )
    if row:
        await tx.all(
            "UPDATE turns SET merged_into = %s WHERE merged_into = %s AND session_id = %s",
            [into, turn_id, row["session_id"]],
        )
        await events.emit(tx, turn_id, "merged", {"into": into})
    return bool(row)


async def overtaken_by(db: Query, turn: TurnRecord) -> list[Row]:
    """The messages that were waiting when this one redirected the session, and that it answers too."""
    sql = "SELECT number, text, images FROM turns WHERE session_id = %s AND number < %s AND merged_into = %s ORDER BY 1"
    return await db.all(sql, [turn.session_id, turn.number, turn.id])


async def request_stop(tx: Transaction, turn_id: str) -> None:
    """Stop a turn and its sub-agents at every depth. Their workflows do the clearing up."""
    rows = await tx.all(
        """WITH RECURSIVE tree AS (
               SELECT id FROM turns WHERE id = %s
               UNION SELECT t.id FROM turns t JOIN tree ON t.parent_id = tree.id)
           UPDATE turns SET stopping = true, epoch = epoch + 1
           WHERE id IN (SELECT id FROM tree) AND finished_at IS NULL AND NOT stopping
           RETURNING id, status, fanout""",
        [turn_id],
    )
    for row in rows:
        if row["status"] == "queued" and row["fanout"] and row["id"] != turn_id:
            await finish(tx, row["id"], "cancelled")
        else:
            await wake_turn(tx, row["id"])


async def finish(tx: Transaction, turn_id: str, status: str) -> Row:
    row = await tx.one(
        f"UPDATE turns SET status = %s, finished_at = now() WHERE id = %s RETURNING {_PROGRESS}", [status, turn_id]
    )
    await events.emit(tx, turn_id, "end", {"status": status})
    await tx.notify(events.END_TOPIC, turn_id)
    return row


async def awaiting_workflows(db: Query) -> list[Row]:
    """For the reconciler: sessions that need a conversation."""
    return await db.all(
        "SELECT session_id, min(kind) AS kind FROM turns WHERE finished_at IS NULL AND fanout IS NULL GROUP BY 1"
    )


async def under_way(db: Query) -> list[Row]:
    return await db.all("SELECT id, session_id, fanout FROM turns WHERE finished_at IS NULL AND status <> 'queued'")


async def awaiting_signals(db: Query) -> list[Row]:
    """For the reconciler: turns with a stop or a decision that they have not acted on."""
    return await db.all(
        """SELECT id FROM turns t WHERE finished_at IS NULL AND (stopping OR
               EXISTS (SELECT FROM approvals a WHERE a.turn_id = t.id AND a.state <> 'pending' AND NOT a.seen) OR
               EXISTS (SELECT FROM approvals a WHERE a.id = t.awaits AND a.state <> 'pending'))"""
    )
