"""Sets of turns that run side by side."""

from typing import Any

from perdure.core.errors import NotFoundError
from perdure.store.database import Query, Row

TOPIC = "fanouts"


async def create(db: Query, **columns: Any) -> bool:
    """Returns False if it exists already."""
    row = await db.insert("fanouts", columns, on_conflict="DO NOTHING")
    if row and row["background"]:
        await db.notify(TOPIC)
    return bool(row)


async def set_members(db: Query, fanout_id: str, turn_ids: list[str]) -> None:
    await db.update("fanouts", fanout_id, {"members": turn_ids})


async def get(db: Query, fanout_id: str, owner: str | None = None) -> Row:
    row = await db.first("SELECT * FROM fanouts WHERE id = %s AND owner = coalesce(%s, owner)", [fanout_id, owner])
    if not row:
        raise NotFoundError(f"There is no batch or set of sub-agents {fanout_id!r}.")
    return row


async def members(db: Query, fanout_id: str, unfinished: bool = False, limit: int | None = None) -> list[Row]:
    """The member turns, in the order in which they were given."""
    return await db.all(
        """SELECT m.number, t.id, t.session_id, t.kind, t.status, t.reply, t.error, left(t.text, 200) AS text
           FROM fanouts f, unnest(f.members) WITH ORDINALITY m (id, number) JOIN turns t ON t.id = m.id
           WHERE f.id = %s AND (NOT %s OR t.finished_at IS NULL) ORDER BY m.number LIMIT %s""",
        [fanout_id, unfinished, limit],
    )


async def close(db: Query, fanout_id: str) -> bool:
    """Returns True once: for the first caller after the last member has ended."""
    row = await db.first(
        """UPDATE fanouts f SET finished_at = now() WHERE id = %s AND finished_at IS NULL
           AND NOT EXISTS (SELECT FROM turns t WHERE t.fanout = f.id AND t.finished_at IS NULL) RETURNING id""",
        [fanout_id],
    )
    return bool(row)


async def listed(db: Query, owner: str, kind: str, session_id: str | None = None) -> list[Row]:
    """Fan-outs with their progress, the latest first."""
    return await db.all(
        """SELECT f.id, f.created_at, f.finished_at, count(t.id) AS total, count(t.finished_at) AS ended,
                  count(*) FILTER (WHERE t.status = 'completed') AS completed
           FROM fanouts f LEFT JOIN turns t ON t.fanout = f.id
           WHERE f.owner = %s AND f.kind = %s AND f.session_id = coalesce(%s, f.session_id)
           GROUP BY f.id ORDER BY f.created_at DESC LIMIT 200""",
        [owner, kind, session_id],
    )


async def without_parent(db: Query) -> list[Row]:
    """Unfinished fan-outs that no running turn will start."""
    return await db.all(
        """SELECT f.id, f.kind, f.session_id FROM fanouts f LEFT JOIN turns t ON t.id = f.turn_id
           WHERE f.finished_at IS NULL AND (f.background OR t.finished_at IS NOT NULL)"""
    )


async def tree(db: Query, owner: str, turn_id: str | None, session_id: str | None) -> list[Row]:
    """A turn's whole family. With no turn: every family that is at work, or else the latest one."""
    return await db.all(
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
    row = await db.first(
        """SELECT 1 FROM turns t JOIN tool_calls c ON c.turn_id = t.id
           WHERE t.fanout = %s AND c.details @> '{"untrusted": true}' LIMIT 1""",
        [fanout_id],
    )
    return bool(row)
