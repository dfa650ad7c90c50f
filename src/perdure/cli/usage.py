"""usage: tokens and cost."""

from typing import Literal

from perdure.cli.output import Json, print_json, print_rows, tell
from perdure.client import SyncClient
from perdure.core.usage import shown_budget, shown_cost


def usage(
    *,
    days: int | None = None,
    by: Literal["model", "purpose", "day"] = "model",
    session: str | None = None,
    json: Json = False,
) -> None:
    """Show tokens, cost, and how the budgets stand.

    Parameters
    ----------
    days
        How far to look back. The default is 30 days, or a session's whole life.
    by
        What to group by. Days are in UTC.
    session
        Only this session, with its sub-agents and reviews.
    """
    with SyncClient() as client:
        found = client.get("/v1/usage", days=30 if days is None and not session else days, by=by, session=session)
    if json:
        return print_json(found)
    rows = [
        {
            by: row.get(by, "total"),
            "calls": f"{row['calls']:,}",
            "in": f"{row['prompt_tokens']:,}",
            "cached": f"{row['cached_tokens']:,}",
            "out": f"{row['completion_tokens']:,}",
            "cost": shown_cost(row["cost"], row["unpriced_calls"]),
        }
        for row in (found["rows"] and [*found["rows"], found["total"]])
    ]
    print_rows(rows, [by, "calls", "in", "cached", "out", "cost"], False, "No model was called in that time.")
    if abandoned := found["total"]["estimated_calls"]:
        tell(f"Calls that were broken off, and are counted by an estimate: {abandoned:,}.")
    for budget in found["budgets"]:
        tell(shown_budget(**budget))
    return None
