"""Tokens and cost, one row a model call. The row is written before the call, so that none goes uncounted."""

from dataclasses import asdict, dataclass

from perdure.core.ids import GUEST_MARK
from perdure.core.usage import Usage
from perdure.schemas.turns import TurnRef
from perdure.schemas.usage import Figures, Grouping, UsageSum
from perdure.store.database import Query, notifying
from perdure.store.past_requests import RequestParts

TOPIC = "usage"  # a call has ended, and holds its reservation no longer
_TOKENS = ("prompt_tokens", "completion_tokens", "cached_tokens", "cache_write_tokens")
# Over rows named u.
SUMS = ", ".join(
    [
        *(f"coalesce(sum(u.{name}), 0) AS {name}" for name in _TOKENS),
        "sum(u.cost) AS cost",
        "count(u.id) FILTER (WHERE u.cost IS NULL) AS unpriced_calls",
        "count(u.id) FILTER (WHERE u.state = 'estimated') AS estimated_calls",
    ]
)
GROUPS = {"model": "u.model", "purpose": "u.purpose", "day": "(u.created_at AT TIME ZONE 'UTC')::date::text"}


@dataclass(frozen=True)
class StepCall:
    number: int
    parts: RequestParts


async def begin(
    db: Query, ref: TurnRef, purpose: str, model: str, estimate: Usage, reserved: float | None, step: StepCall | None
) -> int | None:
    """Note a call that a turn is about to make. None if the turn was stopped or restarted, and must make none."""
    values: dict[str, object] = {"purpose": purpose, "model": model, "reserved": reserved}
    values["step"] = step and step.number
    values["request"] = step and step.parts.model_dump(exclude_defaults=True)
    noted: int | None = await db.value(
        """WITH held AS (
               SELECT id, owner FROM turns
               WHERE id = %(turn)s AND epoch = %(epoch)s AND NOT stopping AND finished_at IS NULL FOR NO KEY UPDATE),
           lost AS (UPDATE usage u SET state = 'estimated' FROM held WHERE u.turn_id = held.id AND u.state = 'open')
           INSERT INTO usage (owner, turn_id, purpose, model, state, reserved, step, request,
                              prompt_tokens, completion_tokens, cached_tokens, cost)
           SELECT owner, id, %(purpose)s, %(model)s, 'open', %(reserved)s, %(step)s, %(request)s,
                  %(prompt_tokens)s, %(completion_tokens)s, %(cached_tokens)s, %(cost)s FROM held RETURNING id""",
        values | asdict(ref) | asdict(estimate),
    )
    return noted


async def begin_aside(db: Query, owner: str, turn_id: str | None, purpose: str, model: str, estimate: Usage) -> int:
    """Note a call that no running turn makes. Nothing would close it after a crash, so its estimate counts at once."""
    values = {"owner": owner, "turn_id": turn_id, "purpose": purpose, "model": model, "state": "estimated"}
    row = await db.insert("usage", values | asdict(estimate), back="id")
    assert row
    return int(row["id"])


async def settle(db: Query, call: int, used: Usage, reported: bool, request_digest: str) -> None:
    await db.execute(
        f"""UPDATE usage SET prompt_tokens = %(prompt_tokens)s, completion_tokens = %(completion_tokens)s,
               cached_tokens = %(cached_tokens)s, cache_write_tokens = %(cache_write_tokens)s, cost = %(cost)s,
               state = %(state)s, request_digest = %(digest)s, finished_at = now() WHERE id = %(call)s
            RETURNING {notifying(TOPIC)}""",
        asdict(used) | {"state": "reported" if reported else "estimated", "digest": request_digest, "call": call},
    )


async def discard(db: Query, call: int) -> None:
    """For a call that the server refused, or never got."""
    await db.execute(f"DELETE FROM usage WHERE id = %s RETURNING {notifying(TOPIC)}", [call])


async def abandon(db: Query, turn_id: str) -> None:
    """A turn makes one call at a time, so one that is still open was lost. Its estimate stands."""
    await db.execute("UPDATE usage SET state = 'estimated' WHERE turn_id = %s AND state = 'open'", [turn_id])


async def tokens_of_descendants(db: Query, root_id: str) -> int:
    tokens = await db.value(
        """SELECT coalesce(sum(u.prompt_tokens::bigint + u.completion_tokens), 0) AS tokens
           FROM turns t JOIN usage u ON u.turn_id = t.id WHERE t.root_id = %s AND t.depth > 0 AND u.state <> 'open'""",
        [root_id],
    )
    return int(tokens)


async def summary(db: Query, owner: str, by: Grouping, days: int | None, session_id: str | None) -> list[UsageSum]:
    """Sums for each group, then the total. Guests count for their owner, and sub-agents and reviews for a session."""
    return await db.records(
        UsageSum,
        f"""WITH RECURSIVE family AS (
                SELECT id FROM sessions WHERE id = %(session)s
                UNION SELECT s.id FROM sessions s JOIN family ON s.parent_id = family.id WHERE s.kind <> 'chat')
            SELECT {GROUPS[by]} AS {by}, count(*) AS calls, {SUMS} FROM usage u
            WHERE (u.owner = %(owner)s OR starts_with(u.owner, %(guests)s)) AND u.state <> 'open'
            AND (%(days)s::int IS NULL OR u.created_at > now() - make_interval(days => %(days)s))
            AND (%(session)s::text IS NULL
                 OR u.turn_id IN (SELECT t.id FROM turns t JOIN family ON t.session_id = family.id))
            GROUP BY ROLLUP ({GROUPS[by]}) ORDER BY 1 NULLS LAST""",
        {"owner": owner, "guests": owner + GUEST_MARK, "days": days, "session": session_id},
    )


async def figures(db: Query, owner: str) -> Figures:
    """What a monitor wants to know."""
    return await db.record(
        Figures,
        """SELECT (SELECT coalesce(jsonb_object_agg(status, n), '{}') FROM
                      (SELECT status, count(*) AS n FROM turns WHERE owner = %(owner)s GROUP BY 1) counted) AS turns,
                  (SELECT count(*) FROM sessions WHERE owner = %(owner)s) AS sessions,
                  (SELECT count(*) FROM approvals WHERE owner = %(owner)s AND state = 'pending') AS approvals""",
        {"owner": owner},
    )
