"""The tombstones of forgotten facts, and the copies of them in reviews and in calls of the memory tool."""

from collections.abc import Collection
from dataclasses import dataclass

from perdure.store.database import Query, Transaction

PLACEHOLDER = "[forgotten]"
_HAS_ENDED = """NOT EXISTS (SELECT FROM turns t WHERE t.session_id = r.session_id
    AND (t.finished_at IS NULL OR t.finished_at > clock_timestamp() - make_interval(secs => %s)))"""


@dataclass(frozen=True)
class Tombstone:
    id: int
    salt: str
    fact_terms: list[str]
    source_terms: list[str]
    last_message: int


@dataclass(frozen=True)
class MemoryCall:
    id: str
    content: str
    quote: str


async def add_tombstone(tx: Transaction, owner: str, salt: str, fact_terms: list[str], source_terms: list[str]) -> None:
    await tx.execute(
        """INSERT INTO forgotten_facts (owner, salt, fact_terms, source_terms, last_message)
           SELECT %s, %s, %s, %s, coalesce(max(id), 0) FROM messages""",
        [owner, salt, fact_terms, source_terms],
    )


async def tombstones(db: Query, owner: str) -> list[Tombstone]:
    sql = "SELECT id, salt, fact_terms, source_terms, last_message FROM forgotten_facts WHERE owner = %s"
    return await db.records(Tombstone, sql, [owner])


async def remove_tombstone(tx: Transaction, tombstone: Tombstone) -> None:
    await tx.execute("DELETE FROM forgotten_facts WHERE id = %s", [tombstone.id])


async def review_outputs(db: Query, owner: str) -> dict[str, str]:
    """What the model wrote in each of the owner's reviews, by the review's session."""
    rows = await db.all(
        """SELECT s.id, string_agg(concat_ws(' ', m.content, (
                      SELECT string_agg(one ->> 'arguments', ' ') FROM jsonb_array_elements(m.tool_calls) one)), ' ')
                  AS text
           FROM sessions s JOIN messages m ON m.session_id = s.id AND m.role = 'assistant'
           WHERE s.owner = %s AND s.kind = 'review' GROUP BY s.id""",
        [owner],
    )
    return {row["id"]: row["text"] for row in rows}


async def reviews_behind(db: Query, owner: str, fact_ids: list[int]) -> list[str]:
    """The reviews of the sessions that these facts came from, and those that are under way and could write anything."""
    return await db.values(
        """SELECT id FROM sessions s WHERE owner = %s AND kind = 'review'
               AND (parent_id IN (SELECT session_id FROM fact_evidence WHERE fact_id = ANY(%s))
                   OR EXISTS (SELECT FROM turns t WHERE t.session_id = s.id AND t.finished_at IS NULL))""",
        [owner, fact_ids],
    )


async def mark_reviews(tx: Transaction, session_ids: Collection[str]) -> None:
    await tx.execute(
        """INSERT INTO reviews_to_erase SELECT id FROM sessions WHERE id = ANY(%s) AND kind = 'review'
           ON CONFLICT DO NOTHING""",
        [list(session_ids)],
    )


async def any_review_to_erase(db: Query, ended_seconds_ago: float) -> bool:
    return await db.any(f"SELECT 1 FROM reviews_to_erase r WHERE {_HAS_ENDED} LIMIT 1", [ended_seconds_ago])


async def erase_marked_reviews(db: Query, ended_seconds_ago: float = 0) -> int:
    sql = f"DELETE FROM sessions s USING reviews_to_erase r WHERE r.session_id = s.id AND {_HAS_ENDED} RETURNING s.id"
    return len(await db.values(sql, [ended_seconds_ago]))


async def memory_calls(db: Query, owner: str) -> list[MemoryCall]:
    """The finished calls of the memory tool, the refused ones too."""
    return await db.records(
        MemoryCall,
        """SELECT id, coalesce(arguments ->> 'content', '') AS content, coalesce(arguments ->> 'quote', '') AS quote
           FROM tool_calls WHERE owner = %s AND name = 'memory' AND ok IS NOT NULL""",
        [owner],
    )


async def blank_calls(tx: Transaction, call_ids: list[str]) -> None:
    """Empty the arguments and results of calls, in their rows, their events and their sessions' transcripts."""
    await tx.execute(
        """WITH calls AS (
               UPDATE tool_calls SET arguments = '{}', output = %(gone)s, summary = name WHERE id = ANY(%(ids)s)
               RETURNING id, turn_id, step, wire_id, name),
           shown AS (
               UPDATE events e
               SET data = e.data || jsonb_build_object('input', '{}'::jsonb, 'text', %(gone)s::text, 'summary', c.name)
               FROM calls c WHERE e.turn_id = c.turn_id AND e.data ->> 'call' = c.id),
           said AS (
               UPDATE messages m SET content = CASE m.role WHEN 'tool' THEN %(gone)s ELSE m.content END,
                   tool_calls = coalesce((
                       SELECT jsonb_agg(CASE WHEN one ->> 'id' IN (SELECT wire_id FROM calls WHERE turn_id = m.turn_id)
                                        THEN one || '{"arguments": "{}"}' ELSE one END ORDER BY n)
                       FROM jsonb_array_elements(m.tool_calls) WITH ORDINALITY AS listed (one, n)), '[]')
               FROM calls c WHERE m.turn_id = c.turn_id AND m.step = c.step
                   AND (m.role = 'assistant' OR m.tool_call_id = c.wire_id)
               RETURNING m.session_id)
           UPDATE sessions SET revision = revision + 1 WHERE id IN (SELECT session_id FROM said)""",
        {"ids": call_ids, "gone": PLACEHOLDER},
    )
