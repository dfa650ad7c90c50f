"""Turns: the inbox, progress and outcome. Whoever writes to a running turn first passes `hold`."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import Any, TypeVar

from perdure.core import ids
from perdure.core.errors import NotFoundError, SupersededError
from perdure.core.secrets import redact_within
from perdure.core.settings import TurnSettings, snapshot
from perdure.schemas.messages import StoredImage
from perdure.schemas.sessions import SessionTurn
from perdure.schemas.submission import Submission
from perdure.schemas.turns import Turn, TurnRef, TurnStatus
from perdure.store import admissions, events, reconciling, usage
from perdure.store.database import Database, Query, Transaction, jsonb
from perdure.store.sessions import SessionRecord
from perdure.store.turn_records import (
    ListedTurn,
    QueuedMessage,
    StepProgress,
    TurnProgress,
    TurnRecord,
    TurnReport,
    UnfinishedTurn,
)

T = TypeVar("T")
# What `hold` does, for a write of one statement: this query has a row only while %(turn)s is at %(epoch)s.
HELD = """SELECT id, owner, session_id FROM turns
          WHERE id = %(turn)s AND epoch = %(epoch)s AND NOT stopping AND finished_at IS NULL FOR NO KEY UPDATE"""
_PROGRESS = """id, session_id, kind, source, status, epoch, stopping, reply, error, steps, restarts, crashes, overflows,
    repetition, merged_into, awaits, created_at, finished_at"""
# Joined to turns named t: what each has used with its sub-agents, and whether any of them waits for money.
WITH_TOTALS = f"""LATERAL (
    WITH RECURSIVE tree AS (
        SELECT t.id, t.awaits, t.finished_at
        UNION ALL SELECT c.id, c.awaits, c.finished_at FROM turns c JOIN tree ON c.parent_id = tree.id
        WHERE NOT t.reports_own_usage)
    SELECT {usage.SUMS},
           EXISTS (SELECT FROM tree JOIN approvals a ON a.id = tree.awaits
                   WHERE tree.finished_at IS NULL AND a.state = 'pending') AS awaits_money
    FROM tree JOIN usage u ON u.turn_id = tree.id WHERE u.state <> 'open') totals"""
_LISTED = f"SELECT {_PROGRESS}, totals.*, number, text, context - 'instructions' AS context FROM turns t, {WITH_TOTALS}"
_STEERING = "finished_at IS NULL AND status = 'queued' AND mode = 'steer'"


@dataclass(frozen=True)
class _Counted:
    number: int
    now: datetime
    installation: str


async def add(
    tx: Transaction,
    session: SessionRecord,
    submission: Submission,
    settings: TurnSettings,
    *,
    kind: str | None = None,
    parent: TurnRecord | None = None,
    fanout: str | None = None,
    wake: bool = True,
    paid_by: TurnRecord | None = None,
) -> TurnRecord:
    """Queue a turn. Once it is admitted its conversation is woken, unless a fan-out is to run it.

    Without `wake` the caller starts it, in the room of a turn that ends.
    It spends the budget of its parent, or of the turn that it is `paid_by`.
    """
    payer = paid_by or parent
    counted = await tx.record(
        _Counted,
        """UPDATE sessions SET turn_count = turn_count + 1, updated_at = now() WHERE id = %s
           RETURNING turn_count AS number, updated_at AS now, (SELECT id FROM installation) AS installation""",
        [session.id],
    )
    turn_id = ids.turn_id(session.id, counted.number, ids.generation_of(counted.installation))
    profile = submission.profile.model_dump()
    profile |= redact_within(
        submission.profile.model_dump(include={"instructions", "setup", "check", "goal"}), tx.redact
    )
    columns = {
        "id": turn_id,
        "owner": session.owner,
        "session_id": session.id,
        "number": counted.number,
        "kind": kind or session.kind,
        "source": submission.source,
        "key": submission.key,
        "mode": submission.mode,
        "text": submission.text,
        "images": jsonb([image.model_dump() for image in submission.images]),
        "profile": profile,
        "settings": snapshot(settings),
        "environment": submission.environment,
        "backend": session.backend or settings.agent.backend,
        "parent_id": parent and parent.id,
        "root_id": parent.root_id if parent else turn_id,
        "depth": parent.depth + 1 if parent else 0,
        "fanout": fanout,
        "account": payer and payer.account,
        "admitted_at": None if wake else counted.now,
    }
    turn = await tx.add(TurnRecord, "turns", columns)
    await tx.notify(events.session_topic(session.id))
    if wake and not fanout:
        await admissions.request(tx)
    return turn


async def with_key(tx: Transaction, owner: str, key: str) -> TurnRecord | None:
    """The turn that was submitted under a key. Others with the same key wait until this transaction ends."""
    await tx.execute("SELECT pg_advisory_xact_lock(2, hashtext(%s))", [f"{owner} {key}"])
    return await tx.find(TurnRecord, "SELECT * FROM turns WHERE owner = %s AND key = %s", [owner, key])


async def get(db: Query, turn_id: str) -> TurnRecord:
    return _found(turn_id, await db.find(TurnRecord, "SELECT * FROM turns WHERE id = %s", [turn_id]))


async def latest_id(db: Query, session_id: str) -> str:
    """Of a session that has had a turn."""
    return str(await db.value("SELECT id FROM turns WHERE session_id = %s ORDER BY number DESC LIMIT 1", [session_id]))


async def progress(db: Query, turn_id: str, owner: str | None = None) -> TurnProgress:
    sql = f"SELECT {_PROGRESS} FROM turns WHERE id = %s AND owner = coalesce(%s, owner)"
    return _found(turn_id, await db.find(TurnProgress, sql, [turn_id, owner]))


async def report(db: Query, turn_id: str) -> Turn:
    sql = f"SELECT {_PROGRESS}, totals.* FROM turns t, {WITH_TOTALS} WHERE id = %s"
    return _found(turn_id, await db.find(TurnReport, sql, [turn_id])).public()


async def before_step(db: Query, turn_id: str) -> StepProgress:
    """The progress, and whether `calls.unfinished` and `steering` would find anything, which they seldom do."""
    sql = f"""SELECT {_PROGRESS},
                  EXISTS (SELECT FROM tool_calls WHERE turn_id = t.id AND ok IS NULL) AS has_open_calls,
                  EXISTS (SELECT FROM turns WHERE session_id = t.session_id AND {_STEERING}) AS is_steered
              FROM turns t WHERE id = %s"""
    return _found(turn_id, await db.find(StepProgress, sql, [turn_id]))


def _found(turn_id: str, turn: T | None) -> T:
    if turn is None:
        raise NotFoundError(f"No turn {turn_id!r}. `perdure sessions show SESSION` lists a session's turns.")
    return turn


async def of_session(db: Query, session_id: str, after: int = 0, limit: int | None = None) -> list[SessionTurn]:
    sql = f"{_LISTED} WHERE session_id = %s AND number > %s ORDER BY number LIMIT %s"
    return [turn.in_session() for turn in await db.records(ListedTurn, sql, [session_id, after, limit])]


async def listed(db: Query, turn_id: str) -> SessionTurn:
    return _found(turn_id, await db.find(ListedTurn, f"{_LISTED} WHERE id = %s", [turn_id])).in_session()


async def unfinished(db: Query, session_id: str) -> list[UnfinishedTurn]:
    sql = """SELECT id, number, kind, status, fanout, admitted_at IS NOT NULL AS is_admitted FROM turns
             WHERE session_id = %s AND finished_at IS NULL ORDER BY number"""
    return await db.records(UnfinishedTurn, sql, [session_id])


async def unfinished_since(db: Query, session_id: str, moment: datetime) -> list[str]:
    """Those of a conversation that were there at that moment, the last first."""
    sql = """SELECT id FROM turns WHERE session_id = %s AND finished_at IS NULL AND fanout IS NULL AND created_at <= %s
             ORDER BY number DESC"""
    return await db.values(sql, [session_id, moment])


async def any_unfinished(db: Query) -> bool:
    return await db.any("SELECT 1 FROM turns WHERE finished_at IS NULL LIMIT 1")


async def lock(tx: Transaction, turn_id: str) -> TurnProgress:
    sql = f"SELECT {_PROGRESS} FROM turns WHERE id = %s FOR NO KEY UPDATE"
    return _found(turn_id, await tx.find(TurnProgress, sql, [turn_id]))


@asynccontextmanager
async def hold(db: Database, ref: TurnRef) -> AsyncIterator[tuple[Transaction, TurnProgress]]:
    """A transaction in which the turn is locked and known not to have been stopped or restarted."""
    async with db.transaction() as tx:
        locked = await lock(tx, ref.turn)
        require_current(ref, locked)
        yield tx, locked


def require_current(ref: TurnRef, turn: TurnProgress) -> None:
    if turn.epoch != ref.epoch or turn.stopping or turn.finished_at:
        raise superseded(ref)


def superseded(ref: TurnRef) -> SupersededError:
    return SupersededError(f"Turn {ref.turn} was stopped or restarted.")


async def begin(db: Query, turn_id: str, run: str) -> TurnProgress:
    """Start or restart a turn, under a new epoch for each workflow run. An ended turn stays as it is."""
    begun = await db.find(
        TurnProgress,
        f"""UPDATE turns SET epoch = epoch + 1, restarts = restarts + 1, started_at = coalesce(started_at, now()),
                run = %(run)s, admitted_at = coalesce(admitted_at, now()), parked = false,
                status = CASE status WHEN 'queued' THEN 'running' ELSE status END
            WHERE id = %(turn)s AND finished_at IS NULL AND run <> %(run)s RETURNING {_PROGRESS}""",
        {"turn": turn_id, "run": run},
    )
    return begun or await progress(db, turn_id)


async def last_run(db: Query, turn_id: str) -> str:
    """The workflow run that holds the epoch, if the turn has begun."""
    return str(await db.value("SELECT run FROM turns WHERE id = %s", [turn_id]) or "")


async def count_crash(db: Query, turn_id: str) -> int:
    """Returns how many it has had since its last step, or 0 if it has ended."""
    sql = "UPDATE turns SET crashes = crashes + 1 WHERE id = %s AND finished_at IS NULL RETURNING crashes"
    return int(await db.value(sql, [turn_id]) or 0)


async def with_crashes(db: Query, least: int) -> list[str]:
    sql = """SELECT id FROM turns
             WHERE finished_at IS NULL AND admitted_at IS NOT NULL AND status <> 'waiting' AND crashes >= %s"""
    return await db.values(sql, [least])


async def change(db: Query, turn_id: str, **columns: Any) -> None:
    await db.update("turns", turn_id, columns)


async def advance(
    tx: Transaction, turn_id: str, message: events.MessageEvent, reply: str | None, error: str | None
) -> None:
    """Count a stored reply as a step, note the size of the context, and tell followers."""
    await tx.execute(
        """WITH advanced AS (
               UPDATE turns SET steps = %s, overflows = 0, restarts = 0, crashes = 0, reply = coalesce(%s, reply),
                   error = coalesce(%s, error) WHERE id = %s RETURNING session_id, emit(id, 'message', %s))
           UPDATE sessions s SET context_tokens = %s FROM advanced WHERE s.id = advanced.session_id""",
        [message.step, reply, error, turn_id, message, message.context_tokens],
    )


async def images(db: Query, turn_id: str) -> list[StoredImage]:
    return list(await db.value("SELECT images FROM turns WHERE id = %s", [turn_id]))


async def context(db: Query, turn_id: str) -> dict[str, Any]:
    return dict(await db.value("SELECT context FROM turns WHERE id = %s", [turn_id]))


async def steering(db: Query, session_id: str) -> list[QueuedMessage]:
    """Messages that wait to join the session's running turn."""
    sql = f"SELECT id, number, text, images FROM turns WHERE session_id = %s AND {_STEERING} ORDER BY number"
    return await db.records(QueuedMessage, sql, [session_id])


async def merge(tx: Transaction, turn_id: str, into: str) -> bool:
    session_id = await tx.value(
        """UPDATE turns SET merged_into = %s, status = 'completed', finished_at = now()
           WHERE id = %s AND status = 'queued' AND NOT stopping RETURNING session_id""",
        [into, turn_id],
    )
    if not session_id:
        return False
    sql = "UPDATE turns SET merged_into = %s WHERE merged_into = %s AND session_id = %s"
    await tx.execute(sql, [into, turn_id, session_id])
    await events.emit(tx, turn_id, "merged", {"into": into})
    await tx.notify(events.END_TOPIC, turn_id)
    return True


async def overtaken_by(db: Query, turn: TurnRecord) -> list[QueuedMessage]:
    """The messages that were waiting when this one redirected the session, and that it answers too."""
    sql = """SELECT id, number, text, images FROM turns
             WHERE session_id = %s AND number < %s AND merged_into = %s ORDER BY number"""
    return await db.records(QueuedMessage, sql, [turn.session_id, turn.number, turn.id])


async def request_stop(tx: Transaction, turn_id: str) -> None:
    """Stop a turn and its sub-agents at every depth. Their workflows do the clearing up."""
    stopped = await tx.all(
        """WITH RECURSIVE tree AS (
               SELECT id FROM turns WHERE id = %(turn)s
               UNION SELECT t.id FROM turns t JOIN tree ON t.parent_id = tree.id)
           UPDATE turns SET stopping = true, epoch = epoch + 1
           WHERE id IN (SELECT id FROM tree) AND finished_at IS NULL AND NOT stopping
           RETURNING id, status = 'queued' AND fanout IS NOT NULL AND NOT parked AND id <> %(turn)s
               AS has_no_workflow""",
        {"turn": turn_id},
    )
    for row in stopped:
        if row["has_no_workflow"]:
            await finish(tx, row["id"], "cancelled")
        else:
            await reconciling.wake_turn(tx, row["id"])


async def finish(tx: Transaction, turn_id: str, status: TurnStatus) -> TurnProgress:
    sql = f"UPDATE turns SET status = %s, finished_at = now() WHERE id = %s RETURNING {_PROGRESS}"
    ended = await tx.record(TurnProgress, sql, [status, turn_id])
    await events.emit(tx, turn_id, "end", {"status": status})
    await tx.notify(events.END_TOPIC, turn_id)
    return ended
