"""Usage: cost by day, model and purpose, with the share of the input that was cached."""

import asyncio
from datetime import UTC, date, datetime, timedelta
from typing import Annotated

from fastapi import APIRouter, Response
from pydantic import Field

from perdure.core.usage import dollars
from perdure.dashboard.plots import Bar, Plot
from perdure.dashboard.rendering import page
from perdure.dashboard.site import Owner
from perdure.schemas.usage import UsageSum

router = APIRouter()


@router.get("/usage")
async def usage(client: Owner, days: Annotated[int, Field(ge=1, le=366)] = 30) -> Response:
    by_day, by_model, by_purpose = await asyncio.gather(
        client.usage.report(by="day", days=days),
        client.usage.report(by="model", days=days),
        client.usage.report(by="purpose", days=days),
    )
    sums = {date.fromisoformat(row.day): row for row in by_day.rows if row.day}
    today = datetime.now(UTC).date()
    first = min([today - timedelta(days - 1), *sums])
    calendar = [first + timedelta(offset) for offset in range((today - first).days + 1)]
    is_priced = bool(by_day.total.cost)  # a local model costs nothing, so its plots are of tokens
    return page(
        "usage",
        days=days,
        report=by_day,
        is_priced=is_priced,
        plots=[_spending(calendar, sums, is_priced), _caching(calendar, sums)],
        groups={"By model": by_model.rows, "By purpose": by_purpose.rows},
    )


def _spending(calendar: list[date], sums: dict[date, UsageSum], is_priced: bool) -> Plot:
    shown = dollars if is_priced else "{:,.0f}".format
    bars = []
    for day in calendar:
        amount = 0.0
        if used := sums.get(day):
            amount = (used.cost or 0) if is_priced else used.total_tokens
        bars.append(Bar(_label(day), amount, f"{day}: {shown(amount)}"))
    return Plot.of("Cost by day" if is_priced else "Tokens by day", bars, shown)


def _caching(calendar: list[date], sums: dict[date, UsageSum]) -> Plot:
    shares = {day: used.cached_share for day, used in sums.items()}
    bars = [Bar(_label(day), shares.get(day, 0), f"{day}: {shares.get(day, 0):.0%} cached") for day in calendar]
    return Plot.of_shares("Share of the input that was cached", bars)


def _label(day: date) -> str:
    return f"{day.day} {day:%b}"
