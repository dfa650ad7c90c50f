"""Tokens and cost."""

from typing import Annotated

from pydantic import Field

from perdure.runtime import spending
from perdure.schemas.usage import Figures, Grouping, UsageReport
from perdure.service.parameters import Caller
from perdure.service.routing import new_router
from perdure.store import usage

router = new_router("usage")


Days = Annotated[int | None, Field(ge=1, le=36_500)]


@router.get("/usage")
async def summary(caller: Caller, by: Grouping = "model", days: Days = None, session: str | None = None) -> UsageReport:
    """Tokens and cost, in groups and in total. Cost is null where no price is known."""
    return await spending.report(caller.runtime, caller.owner, by, days, session)


@router.get("/figures")
async def figures(caller: Caller) -> Figures:
    """How many turns are in each state, and how many sessions and waiting approvals there are."""
    return await usage.figures(caller.db, caller.owner)
