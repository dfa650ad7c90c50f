"""Tokens and cost."""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from pydantic import Field

from perdure.core import settings as config
from perdure.core.errors import UsageError
from perdure.core.ids import payer_of
from perdure.runtime import caps
from perdure.service.routing import Caller, route
from perdure.store import budgets, sessions, usage


@route("GET", "/v1/usage")
async def summary(
    caller: Caller,
    by: Literal["model", "purpose", "day"] = "model",
    days: Annotated[int | None, Field(ge=1, le=36_500)] = None,
    session: str | None = None,
) -> dict[str, Any]:
    """Tokens and cost, in groups and in total. Cost is null where no price is known."""
    if session:
        await sessions.get(caller.db, session, caller.owner)
    *rows, total = await usage.summary(caller.db, caller.owner, by, days, session or None)
    del total[by]
    return {"rows": rows, "total": total, "budgets": await _budgets(caller)}


async def _budgets(caller: Caller) -> list[dict[str, Any]]:
    """How the day and the month stand. A guest is not told."""
    if payer_of(caller.owner) != caller.owner:
        return []
    try:
        found = caps.of_calendar(config.load(caller.runtime.home), datetime.now(UTC))
    except UsageError:
        return []  # each new turn reports it
    standings = [(cap, await budgets.standing(caller.db, cap)) for cap in found]
    return [{"period": cap.name, "limit": standing.limit, "spent": standing.spent} for cap, standing in standings]


@route("GET", "/v1/figures")
async def figures(caller: Caller) -> dict[str, Any]:
    """How many turns are in each state, and how many sessions and waiting approvals there are."""
    return await usage.figures(caller.db, caller.owner)
