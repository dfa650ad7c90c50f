"""The tree of sub-agents."""

from typing import Any

from perdure.service.routing import Caller, route
from perdure.store import fanouts, turns


@route("GET", "/v1/agents")
async def agents(caller: Caller, turn: str | None = None, session: str | None = None) -> list[dict[str, Any]]:
    """Turns with their sub-agents, each parent before its children: those at work, or else the latest."""
    if turn:
        await turns.progress(caller.db, turn, caller.owner)
    rows = await fanouts.tree(caller.db, caller.owner, turn, session)
    known = {row["turn"] for row in rows}
    children: dict[str | None, list[dict[str, Any]]] = {}
    for row in rows:
        children.setdefault(row["parent"] if row["parent"] in known else None, []).append(row)

    def below(parent: str | None) -> list[dict[str, Any]]:
        return [each for row in children.get(parent, []) for each in (row, *below(row["turn"]))]

    return below(None)
