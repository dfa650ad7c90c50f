"""The turns that wait for a review, and what reviews have cost."""

from dataclasses import dataclass

from perdure.store.database import Query, Transaction
from perdure.store.traces import own_words
from perdure.store.turn_records import TurnRecord

# Tokens, weighed as providers usually price them: in plain input tokens.
_WEIGHT = "u.prompt_tokens - 0.9 * u.cached_tokens + 4 * u.completion_tokens::bigint"


@dataclass(frozen=True)
class Exchange:
    """A turn, as a review is shown it."""

    id: str
    number: int
    text: str
    reply: str
    skills: list[str]


@dataclass(frozen=True)
class Spending:
    """Of one session, in weighed tokens."""

    on_work: float
    on_reviews: float
    reviews: int


@dataclass(frozen=True)
class QuietSession:
    id: str
    is_over: bool


async def enqueue(tx: Transaction, turn: TurnRecord) -> None:
    values = {"turn_id": turn.id, "owner": turn.owner, "session_id": turn.session_id, "number": turn.number}
    await tx.insert("unreviewed_turns", values, on_conflict="DO NOTHING", back="turn_id")


async def is_waiting(db: Query, turn_id: str) -> bool:
    return await db.any("SELECT 1 FROM unreviewed_turns WHERE turn_id = %s", [turn_id])


async def lock_waiting(tx: Transaction, session_id: str) -> list[str]:
    """The session's unreviewed turns, oldest first."""
    sql = "SELECT turn_id FROM unreviewed_turns WHERE session_id = %s ORDER BY number FOR UPDATE"
    return await tx.values(sql, [session_id])


async def dequeue(tx: Transaction, turn_ids: list[str]) -> None:
    await tx.execute("DELETE FROM unreviewed_turns WHERE turn_id = ANY(%s)", [turn_ids])


async def postpone(tx: Transaction, session_id: str) -> None:
    await tx.execute("UPDATE unreviewed_turns SET postponed = true WHERE session_id = %s", [session_id])


async def quiet_sessions(db: Query, pause: float, over_after: float, limit: int) -> list[QuietSession]:
    """Those with unreviewed turns whose owner has paused, and those that have had no turn for `over_after` seconds."""
    return await db.records(
        QuietSession,
        """WITH waiting AS (
               SELECT owner, session_id, bool_and(postponed) AS postponed, min(ended_at) AS first_at,
                      max(ended_at) < now() - make_interval(secs => %(over)s) AS is_over,
                      max(max(ended_at)) OVER (PARTITION BY owner) AS owners_last_at
               FROM unreviewed_turns GROUP BY owner, session_id)
           SELECT session_id AS id, is_over FROM waiting w
           WHERE is_over OR (NOT postponed AND owners_last_at <= now() - make_interval(secs => %(pause)s)
               AND NOT EXISTS (SELECT FROM turns t WHERE t.finished_at IS NULL AND t.owner = w.owner
                               AND t.status = 'running' AND t.kind = 'chat' AND t.awaits IS NULL))
           ORDER BY first_at LIMIT %(limit)s""",
        {"pause": pause, "over": max(over_after, pause), "limit": limit},
    )


async def exchanges(db: Query, session_id: str, first: int, last: int) -> list[Exchange]:
    """The turns with these numbers and the one before them, less those that were undone or barred from learning."""
    return await db.records(
        Exchange,
        f"""SELECT t.id, t.number, {own_words("t.text")} AS text,
                  left(coalesce(t.reply, t.error, ''), 20000) AS reply,
                  ARRAY(SELECT s.name FROM skill_uses u JOIN skills s ON s.id = u.skill_id
                        WHERE u.turn_id = t.id ORDER BY u.id) AS skills
           FROM turns t WHERE t.session_id = %(session)s AND t.number <= %(last)s AND t.merged_into IS NULL
               AND t.number >= coalesce((SELECT max(number) FROM turns WHERE session_id = %(session)s
                                         AND number < %(first)s AND merged_into IS NULL), 0)
               AND t.profile -> 'learn' <> 'false'
               AND EXISTS (SELECT FROM messages m WHERE m.turn_id = t.id AND NOT m.hidden)
           ORDER BY t.number""",
        {"session": session_id, "first": first, "last": last},
    )


async def spending(db: Query, session_id: str) -> Spending:
    return await db.record(
        Spending,
        f"""WITH RECURSIVE family AS (
                SELECT id, kind FROM sessions WHERE id = %s
                UNION SELECT s.id, s.kind FROM sessions s JOIN family ON s.parent_id = family.id WHERE s.kind <> 'chat')
            SELECT coalesce(sum({_WEIGHT}) FILTER (WHERE f.kind <> 'review'), 0)::float AS on_work,
                   coalesce(sum({_WEIGHT}) FILTER (WHERE f.kind = 'review'), 0)::float AS on_reviews,
                   count(DISTINCT f.id) FILTER (WHERE f.kind = 'review') AS reviews
            FROM family f LEFT JOIN turns t ON t.session_id = f.id LEFT JOIN usage u ON u.turn_id = t.id""",
        [session_id],
    )


async def stages_of(db: Query, turn: TurnRecord, key: str) -> list[str]:
    """The turns of the review that read this turn, in order. One that read no other has the `key`."""
    return await db.values(
        """SELECT id FROM turns WHERE session_id = (
               SELECT r.session_id FROM sessions s JOIN turns r ON r.session_id = s.id
               WHERE s.parent_id = %(session)s AND s.kind = 'review'
                   AND (r.key = %(key)s OR r.profile #> '{extra,review,turns}' ? %(turn)s)
               ORDER BY r.created_at DESC LIMIT 1)
           ORDER BY number""",
        {"session": turn.session_id, "turn": turn.id, "key": key},
    )
