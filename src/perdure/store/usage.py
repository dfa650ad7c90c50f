"""Tokens and cost, one row a model call."""

from dataclasses import asdict

from perdure.core.usage import Usage
from perdure.store.database import Query, Row


async def record(db: Query, owner: str, turn_id: str | None, purpose: str, model: str, usage: Usage) -> None:
    await db.all(
        """WITH logged AS (
               INSERT INTO usage (owner, turn_id, purpose, model, prompt_tokens, completion_tokens, cached_tokens, cost)
               VALUES (%(owner)s, %(turn)s, %(purpose)s, %(model)s, %(prompt_tokens)s, %(completion_tokens)s,
                       %(cached_tokens)s, %(cost)s) RETURNING *)
           UPDATE turns t SET prompt_tokens = t.prompt_tokens + l.prompt_tokens,
               completion_tokens = t.completion_tokens + l.completion_tokens,
               cached_tokens = t.cached_tokens + l.cached_tokens, cost = coalesce(t.cost + l.cost, t.cost, l.cost)
           FROM logged l WHERE t.id = l.turn_id""",
        {"owner": owner, "turn": turn_id, "purpose": purpose, "model": model, **asdict(usage)},
    )


GROUPS = {"model": "u.model", "purpose": "u.purpose", "day": "(u.created_at AT TIME ZONE 'UTC')::date::text"}


async def summary(db: Query, owner: str, by: str, days: int | None, session_id: str | None) -> list[Row]:
    """Sums for each group, then their total. A session's include those of its sub-agents and reviews."""
    sums = ", ".join(f"coalesce(sum(u.{n}), 0) AS {n}" for n in ("prompt_tokens", "completion_tokens", "cached_tokens"))
    return await db.all(
        f"""WITH RECURSIVE family AS (
                SELECT id FROM sessions WHERE id = %(session)s
                UNION SELECT s.id FROM sessions s JOIN family ON s.parent_id = family.id WHERE s.kind <> 'chat')
            SELECT {GROUPS[by]} AS {by}, count(*) AS calls, {sums}, sum(u.cost) AS cost FROM usage u
            WHERE u.owner = %(owner)s
            AND (%(days)s::int IS NULL OR u.created_at > now() - make_interval(days => %(days)s))
            AND (%(session)s::text IS NULL
                 OR u.turn_id IN (SELECT t.id FROM turns t JOIN family ON t.session_id = family.id))
            GROUP BY ROLLUP ({GROUPS[by]}) ORDER BY 1 NULLS LAST""",
        {"owner": owner, "days": days, "session": session_id},
    )


async def figures(db: Query, owner: str) -> Row:
    """What a monitor wants to know."""
    return await db.one(
        """SELECT (SELECT coalesce(jsonb_object_agg(status, n), '{}') FROM
                      (SELECT status, count(*) AS n FROM turns WHERE owner = %(owner)s GROUP BY 1) counted) AS turns,
                  (SELECT count(*) FROM sessions WHERE owner = %(owner)s) AS sessions,
                  (SELECT count(*) FROM approvals WHERE owner = %(owner)s AND state = 'pending') AS approvals""",
        {"owner": owner},
    )
