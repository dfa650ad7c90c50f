"""What has been spent under a cap, and what was allowed beyond it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from perdure.core.ids import GUEST_MARK
from perdure.store.database import Query, Transaction


@dataclass(frozen=True)
class Cap:
    name: Literal["turn", "day", "month"]
    amount: float
    scope: str
    account: str = ""  # for a turn's cap
    since: datetime | None = None  # for the others
    until: datetime | None = None

    def calls(self, suffix: str = "") -> str:
        """The condition on rows of `usage`, named u, that count against it. Its parameters' names end in `suffix`."""
        if not self.account:
            return f"u.created_at >= %(since{suffix})s"
        account = f"%(account{suffix})s"
        return f"u.turn_id IN (SELECT id FROM turns WHERE root_id = {account} OR account = {account})"


@dataclass(frozen=True)
class Standing:
    """In dollars or in tokens."""

    spent: float
    limit: float
    held: float  # for the calls in flight

    @property
    def is_reached(self) -> bool:
        return self.spent >= self.limit * (1 - 1e-9)  # sums of floats fall short

    @property
    def has_room(self) -> bool:
        return self.spent + self.held < self.limit * (1 - 1e-9)


@dataclass(frozen=True)
class Item:
    purpose: str
    model: str
    calls: int
    cost: float


async def lock(tx: Transaction) -> datetime:
    """Let one call at a time claim money, and give the time. Take this before any turn's lock."""
    now: datetime = await tx.value("SELECT now(), pg_advisory_xact_lock(70, 0)")
    return now


async def standing(db: Query, cap: Cap) -> Standing:
    return (await standings(db, [cap]))[0]


async def standings(db: Query, caps: Sequence[Cap]) -> list[Standing]:
    """A call in flight is held to cost its reservation, and no less than the dearest call so far."""
    if not caps:
        return []
    parts = []
    parameters: dict[str, object] = {}
    for number, cap in enumerate(caps):
        parameters |= {f"{name}{number}": value for name, value in vars(cap).items()}
        parts.append(
            f"""SELECT {number} AS number, spent,
                    (SELECT coalesce(sum(coalesce(greatest(reserved, dearest), 'infinity')), 0)
                     FROM unnest(reservations) reserved) AS held,
                    %(amount{number})s + (SELECT coalesce(sum(amount), 0) FROM budget_grants
                                          WHERE scope = %(scope{number})s) AS allowed
                FROM (SELECT coalesce(sum(cost) FILTER (WHERE state <> 'open'), 0) AS spent,
                             max(cost) FILTER (WHERE state = 'reported') AS dearest,
                             array_agg(reserved) FILTER (WHERE state = 'open') AS reservations
                      FROM usage u WHERE {cap.calls(str(number))}) calls"""
        )
    sql = f"SELECT spent, held, allowed AS limit FROM ({' UNION ALL '.join(parts)}) caps ORDER BY number"
    return await db.records(Standing, sql, parameters)


async def tokens_standing(db: Query, root_id: str, limit: int) -> Standing:
    """Of a turn and its sub-agents."""
    return await db.record(
        Standing,
        """WITH calls AS (
               SELECT u.state, u.prompt_tokens::bigint + u.completion_tokens AS tokens
               FROM turns t JOIN usage u ON u.turn_id = t.id WHERE t.root_id = %s),
           largest AS (SELECT max(tokens) AS tokens FROM calls WHERE state = 'reported')
           SELECT (SELECT coalesce(sum(tokens), 0) FROM calls WHERE state <> 'open')::float AS spent,
                  (SELECT coalesce(sum(greatest(calls.tokens, largest.tokens)), 0)
                   FROM calls, largest WHERE state = 'open')::float AS held,
                  %s::float AS limit""",
        [root_id, limit],
    )


async def items(db: Query, cap: Cap) -> list[Item]:
    """What the money went on, the dearest first."""
    return await db.records(
        Item,
        f"""SELECT CASE WHEN strpos(u.owner, %(guest)s) > 0 THEN 'guest' ELSE u.purpose END AS purpose, u.model,
                   count(*) AS calls, sum(u.cost) AS cost
            FROM usage u WHERE {cap.calls()} AND u.state <> 'open' AND u.cost > 0 GROUP BY 1, 2 ORDER BY 4 DESC""",
        vars(cap) | {"guest": GUEST_MARK},
    )


async def grant(tx: Transaction, scope: str, amount: float) -> None:
    raised = "(scope) DO UPDATE SET amount = budget_grants.amount + excluded.amount"
    await tx.insert("budget_grants", {"scope": scope, "amount": amount}, on_conflict=raised)
