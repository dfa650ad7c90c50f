"""Which turns wait for room on a worker, and which take that room up."""

from datetime import datetime
from enum import IntEnum

from perdure.core.settings.gateway import PLATFORMS
from perdure.schemas.base import Schema
from perdure.store.database import Query, Transaction

TOPIC = "admission"  # a turn has begun to wait, or may have made room

_TYPED_IN = ["cli", "acp", "dashboard", *PLATFORMS]
_RANK = "CASE WHEN kind <> 'chat' OR source = 'background' THEN 2 WHEN source = ANY(%(typed_in)s) THEN 0 ELSE 1 END"
# One that waits for a person, for money or for its sub-agents takes up no room, and neither does a script.
_TAKES_ROOM = """t.finished_at IS NULL AND t.admitted_at IS NOT NULL AND t.status <> 'waiting' AND t.kind <> 'workflow'
    AND NOT EXISTS (SELECT FROM fanouts f WHERE f.turn_id = t.id AND f.finished_at IS NULL)"""
# A slow start, as of a container, is no sign of a busy worker for longer than this.
_STARTING_SECONDS = 3


class Rank(IntEnum):
    TYPED = 0
    PROGRAM = 1
    BACKGROUND = 2


class Queued(Schema):
    id: str
    owner: str
    session_id: str
    kind: str
    parked: bool
    rank: Rank
    created_at: datetime


class Share(Schema):
    """The room that one owner's turns of one rank take up."""

    owner: str
    rank: Rank
    running: int
    starting: int  # those of them that have yet to reach their first model call


async def request(db: Query) -> None:
    await db.notify(TOPIC)


async def queued(db: Query, most: int) -> list[Queued]:
    """The first few of each owner's turns that could start now."""
    return await db.records(
        Queued,
        f"""SELECT *, row_number() OVER (PARTITION BY owner ORDER BY rank, created_at) AS place FROM (
                SELECT id, owner, session_id, kind, parked, created_at, {_RANK} AS rank FROM turns t
                WHERE finished_at IS NULL AND admitted_at IS NULL AND (parked OR fanout IS NULL) AND NOT stopping
                AND (parked OR NOT EXISTS (
                    SELECT FROM turns e WHERE e.session_id = t.session_id AND e.number < t.number
                    AND e.finished_at IS NULL AND e.fanout IS NULL))) next_in_session
            ORDER BY place, rank, created_at LIMIT %(most)s""",
        {"typed_in": _TYPED_IN, "most": most},
    )


async def lock(tx: Transaction) -> None:
    """One worker admits at a time."""
    await tx.execute("SELECT pg_advisory_xact_lock(91, 0)")


async def shares(db: Query) -> list[Share]:
    return await db.records(
        Share,
        f"""SELECT owner, {_RANK} AS rank, count(*) AS running, count(*) FILTER (
                WHERE admitted_at > now() - interval '{_STARTING_SECONDS} seconds' AND context = '{{}}') AS starting
            FROM turns t WHERE {_TAKES_ROOM} GROUP BY 1, 2""",
        {"typed_in": _TYPED_IN},
    )


async def admit(db: Query, turn_ids: list[str]) -> list[str]:
    """Returns those that were still waiting. One that is locked just now is left for the next look."""
    return await db.values(
        """UPDATE turns SET admitted_at = now() WHERE id IN (
               SELECT id FROM turns WHERE id = ANY(%s) AND admitted_at IS NULL AND finished_at IS NULL
               FOR NO KEY UPDATE SKIP LOCKED) RETURNING id""",
        [turn_ids],
    )


async def park_if_busy(db: Query, turn_id: str, busy: int) -> bool:
    """Have a fan-out's member wait with the others if `busy` turns take up room. Returns whether it waits."""
    return await db.any(
        f"""UPDATE turns SET parked = true
            WHERE id = %s AND admitted_at IS NULL AND finished_at IS NULL AND NOT stopping
            AND (parked OR (SELECT count(*) FROM turns t WHERE {_TAKES_ROOM}) >= %s) RETURNING id""",
        [turn_id, busy],
    )


async def is_waiting(db: Query, turn_id: str) -> bool:
    return await db.any("SELECT 1 FROM turns WHERE id = %s AND admitted_at IS NULL AND finished_at IS NULL", [turn_id])
