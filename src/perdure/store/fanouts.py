"""Sets of turns that run side by side."""

from datetime import datetime
from typing import Any, Literal

from perdure.core.errors import NotFoundError
from perdure.schemas.base import Schema
from perdure.schemas.batches import BatchProgress
from perdure.schemas.sessions import AgentTurn
from perdure.schemas.turns import TurnStatus
from perdure.store import reconciling
from perdure.store.database import Query


class FanoutRecord(Schema):
    id: str
    kind: Literal["agent", "batch"]
    session_id: str
    turn_id: str | None
    width: int
    background: bool
    members: list[str]
    finished_at: datetime | None


class Member(Schema):
    number: int
    id: str
    session_id: str
    kind: str
    status: TurnStatus
    reply: str | None
    error: str | None
    text: str  # its start


async def create(db: Query, background: bool, **columns: Any) -> bool:
    """Returns False if it exists already."""
    created = await db.insert("fanouts", columns | {"background": background}, on_conflict="DO NOTHING")
    if created and background:
        await reconciling.request(db)
    return bool(created)


async def set_members(db: Query, fanout_id: str, turn_ids: list[str]) -> None:
    await db.update("fanouts", fanout_id, {"members": turn_ids})


async def get(db: Query, fanout_id: str, owner: str | None = None) -> FanoutRecord:
    sql = "SELECT * FROM fanouts WHERE id = %s AND owner = coalesce(%s, owner)"
    fanout = await db.find(FanoutRecord, sql, [fanout_id, owner])
    if not fanout:
        raise NotFoundError(f"There is no batch or set of sub-agents {fanout_id!r}.")
    return fanout


async def members(db: Query, fanout_id: str, unfinished: bool = False, limit: int | None = None) -> list[Member]:
    """The member turns, in the order in which they were given."""
    return await db.records(
        Member,
        """SELECT m.number, t.id, t.session_id, t.kind, t.status, t.reply, t.error, left(t.text, 200) AS text
           FROM fanouts f, unnest(f.members) WITH ORDINALITY m (id, number) JOIN turns t ON t.id = m.id
           WHERE f.id = %s AND (NOT %s OR t.finished_at IS NULL) ORDER BY m.number LIMIT %s""",
        [fanout_id, unfinished, limit],
    )


async def close(db: Query, fanout_id: str) -> bool:
    """Returns True once: for the first caller after the last member has ended."""
    return await db.any(
        """UPDATE fanouts f SET finished_at = now() WHERE id = %s AND finished_at IS NULL
           AND NOT EXISTS (SELECT FROM turns t WHERE t.fanout = f.id AND t.finished_at IS NULL) RETURNING id""",
        [fanout_id],
    )


async def listed(db: Query, owner: str, kind: str, session_id: str | None = None) -> list[BatchProgress]:
    """Fan-outs with their progress, the latest first."""
    return await db.records(
        BatchProgress,
        """SELECT f.id, f.created_at, f.finished_at, count(t.id) AS total, count(t.finished_at) AS ended,
                  count(*) FILTER (WHERE t.status = 'completed') AS completed
           FROM fanouts f LEFT JOIN turns t ON t.fanout = f.id
           WHERE f.owner = %s AND f.kind = %s AND f.session_id = coalesce(%s, f.session_id)
           GROUP BY f.id ORDER BY f.created_at DESC LIMIT 200""",
        [owner, kind, session_id],
    )


async def tree(db: Query, owner: str, turn_id: str | None, session_id: str | None) -> list[AgentTurn]:
    """A turn's whole family. With no turn: every family that is at work, or else the latest one."""
    return await db.records(
        AgentTurn,
        """WITH roots AS (
               SELECT root_id, bool_or(finished_at IS NULL) AS live, max(created_at) AS latest FROM turns
               WHERE owner = %(owner)s AND kind = 'agent'
                 AND (%(turn)s::text IS NULL OR root_id = (SELECT root_id FROM turns WHERE id = %(turn)s))
                 AND (%(session)s::text IS NULL OR root_id IN (SELECT id FROM turns WHERE session_id = %(session)s))
               GROUP BY root_id)
           SELECT id AS turn, session_id AS session, parent_id AS parent, depth, status, steps, left(text, 200) AS goal,
                  (SELECT coalesce(sum(u.prompt_tokens::bigint + u.completion_tokens), 0)::bigint FROM usage u
                   WHERE u.turn_id = turns.id AND u.state <> 'open') AS tokens
           FROM turns WHERE root_id IN (
               SELECT root_id FROM roots
               WHERE live OR latest = (SELECT max(latest) FROM roots HAVING NOT bool_or(live)))
           ORDER BY created_at, (SELECT array_position(members, turns.id) FROM fanouts WHERE id = turns.fanout)""",
        {"owner": owner, "turn": turn_id, "session": session_id},
    )


async def read_outside(db: Query, fanout_id: str) -> bool:
    """Whether any member read the web or another outside source, so that its answer is no more trusted than that."""
    return await db.any(
        """SELECT 1 FROM turns t JOIN tool_calls c ON c.turn_id = t.id
           WHERE t.fanout = %s AND c.details @> '{"untrusted": true}' LIMIT 1""",
        [fanout_id],
    )
