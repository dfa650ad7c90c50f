"""usage: tokens and cost."""

from perdure.cli.output import Json, Row, print_json, print_table, tell
from perdure.client import SyncClient
from perdure.core.usage import shown_budget, shown_cost
from perdure.schemas.usage import Grouping, UsageSum


def usage(
    *,
    days: int | None = None,
    by: Grouping = "model",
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
    if days is None and not session:
        days = 30
    with SyncClient() as client:
        report = client.usage.report(days=days, by=by, session=session)
    if json:
        print_json(report)
        return
    rows = [_row(by, getattr(group, by), group) for group in report.rows]
    if rows:
        rows.append(_row(by, "total", report.total))
    print_table(rows, "No model was called in that time.")
    if report.total.estimated_calls:
        tell(f"Calls that were broken off, and are counted by an estimate: {report.total.estimated_calls:,}.")
    for budget in report.budgets:
        tell(shown_budget(budget.period, budget.limit, budget.spent))


def _row(by: Grouping, label: str, used: UsageSum) -> Row:
    return {
        by: label,
        "calls": f"{used.calls:,}",
        "in": f"{used.prompt_tokens:,}",
        "cached": f"{used.cached_tokens:,}",
        "out": f"{used.completion_tokens:,}",
        "cost": shown_cost(used.cost, used.unpriced_calls),
    }
