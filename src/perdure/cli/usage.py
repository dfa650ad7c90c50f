"""usage: tokens and cost."""

from typing import Literal

from perdure.cli.output import Json, print_json, print_rows
from perdure.client import SyncClient


def usage(
    *,
    days: int | None = None,
    by: Literal["model", "purpose", "day"] = "model",
    session: str | None = None,
    json: Json = False,
) -> None:
    """Show tokens and, where the provider reports it, cost.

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
            "cost": None if row["cost"] is None else f"${row['cost']:.4f}",
        }
        for row in (found["rows"] and [*found["rows"], found["total"]])
    ]
    return print_rows(rows, [by, "calls", "in", "cached", "out", "cost"], False, "No model was called in that time.")
