"""The search toolset: the agent's own past."""

from datetime import date, datetime
from typing import Annotated, Literal

from pydantic import Field

from perdure.llm.transcript import result_limit
from perdure.search import query as queries
from perdure.search.summaries import numbered
from perdure.store.search_index import Filters
from perdure.tools.context import ToolContext
from perdure.tools.tool import tool


@tool("search", "read", core=True, available=lambda turn: turn.profile.recall)
async def session_search(
    ctx: ToolContext,
    query: Annotated[str, "Words to find."],
    limit: Annotated[int, Field(ge=1, le=50), "Most hits."] = 5,
    after: Annotated[date | None, "From this day."] = None,
    before: Annotated[date | None, "Before this day."] = None,
    role: Annotated[Literal["user", "assistant", "tool"] | None, "Who wrote it."] = None,
    directory: Annotated[str | None, "Only sessions held in this folder."] = None,
) -> str:
    """Search past conversations, in plain words. Use it when the user refers to something earlier."""
    start, end = (datetime(day.year, day.month, day.day).astimezone() if day else None for day in (after, before))
    filters = Filters(start, end, role, directory, except_turn=ctx.turn.id)
    hits = await queries.search(ctx.runtime, ctx.turn.owner, query, limit, filters)
    return numbered(hits, result_limit(ctx.turn.settings.model)) or "Nothing was found."
