"""Tokens and cost."""

from typing import Annotated, Any, Literal

from pydantic import Field

from perdure.service.routing import Caller, route
from perdure.store import sessions, usage


@route("GET", "/v1/usage")
async def summary(
    caller: Caller,
    by: Literal["model", "purpose", "day"] = "model",
    days: Annotated[int | None, Field(ge=1, le=36_500)] = None,
    session: str | None = None,
) -> dict[str, Any]:
    """Tokens and cost, in groups and in total. Cost is null unless the provider reported it."""
    if session:
        await sessions.get(caller.db, session, caller.owner)
    *rows, total = await usage.summary(caller.db, caller.owner, by, days, session or None)
    return {"rows": rows, "total": {name: value for name, value in total.items() if name != by}}


@route("GET", "/v1/figures")
async def figures(caller: Caller) -> dict[str, Any]:
    """How many turns are in each state, and how many sessions and waiting approvals there are."""
    return await usage.figures(caller.db, caller.owner)
