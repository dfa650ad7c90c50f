"""What has been spent, and how the budgets stand."""

from datetime import UTC, datetime

from perdure.core import settings as config
from perdure.core.errors import UsageError
from perdure.core.ids import payer_of
from perdure.runtime import caps
from perdure.runtime.process import Runtime
from perdure.schemas.usage import BudgetStanding, Grouping, UsageReport
from perdure.store import budgets, sessions, usage


async def report(runtime: Runtime, owner: str, by: Grouping, days: int | None, session_id: str | None) -> UsageReport:
    if session_id:
        await sessions.get(runtime.db, session_id, owner)
    *groups, total = await usage.summary(runtime.db, owner, by, days, session_id or None)
    return UsageReport(rows=groups, total=total, budgets=await _standings(runtime, owner))


async def _standings(runtime: Runtime, owner: str) -> list[BudgetStanding]:
    """Of the day and the month. A guest is not told."""
    if payer_of(owner) != owner:
        return []
    try:
        calendar_caps = caps.of_calendar(config.load(runtime.home), datetime.now(UTC))
    except UsageError:
        return []  # each new turn reports it

    standings = []
    for cap in calendar_caps:
        assert cap.name != "turn"
        standing = await budgets.standing(runtime.db, cap)
        standings.append(BudgetStanding(period=cap.name, limit=standing.limit, spent=standing.spent))
    return standings
