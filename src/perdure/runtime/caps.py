"""Which caps apply, and what the user is told when one is reached."""

from datetime import UTC, datetime, timedelta, tzinfo

from perdure.core.errors import UsageError
from perdure.core.schedules import zone_named
from perdure.core.settings import TurnSettings
from perdure.core.usage import dollars
from perdure.store.budgets import Cap, Item, Standing
from perdure.store.turn_records import TurnRecord

_MOST_ITEMS = 6
_PURPOSES = {
    "chat": "conversation",
    "agent": "sub-agents",
    "job": "jobs",
    "batch": "batches",
    "review": "reviews",
    "replay": "replays",
    "compaction": "summaries",
    "summary": "titles",
    "goal": "judging goals",
    "guest": "guests",
    "speech": "speech",
    "images": "images",
}


def of_turn(turn: TurnRecord, now: datetime) -> list[Cap]:
    amount = turn.settings.budget.turn
    caps = of_calendar(turn.settings, now)
    if amount:
        caps.insert(0, Cap("turn", amount, f"turn:{turn.account}", account=turn.account))
    return caps


def of_calendar(settings: TurnSettings, now: datetime) -> list[Cap]:
    """The month comes first, since the day's end would not release a turn that waits for it.

    The amount is part of the scope, so that a grant does not add to a cap that is set later.
    """
    budget = settings.budget
    if not budget.day and not budget.month:
        return []
    day = now.astimezone(_zone(settings)).replace(hour=0, minute=0, second=0, microsecond=0, fold=0)
    month = day.replace(day=1)
    found = []
    if budget.month:
        next_month = (month + timedelta(days=32)).replace(day=1)
        scope = f"month:{month:%Y-%m}:{budget.month}"
        found.append(Cap("month", budget.month, scope, since=month, until=next_month))
    if budget.day:
        scope = f"day:{day:%Y-%m-%d}:{budget.day}"
        found.append(Cap("day", budget.day, scope, since=day, until=day + timedelta(days=1)))
    return found


def _zone(settings: TurnSettings) -> tzinfo:
    try:
        return zone_named(settings.jobs.timezone)
    except UsageError:
        if settings.jobs.timezone:
            raise
        return datetime.now().astimezone().tzinfo or UTC


def next_grant(cap: Cap, standing: Standing) -> float:
    """The same amount again. If a single call has overshot that too, it counts from what was spent."""
    overshoot = standing.spent - standing.limit
    if overshoot >= cap.amount * (1 - 1e-9):
        return cap.amount + overshoot
    return cap.amount


def reason(turn: TurnRecord, cap: Cap, standing: Standing) -> str:
    """To follow the word "this"."""
    job = turn.profile.extra.job
    subject = "run of a job" if cap.name == "turn" and job else cap.name
    return f"{subject} has reached its budget of {dollars(standing.limit)}"


def statement(turn: TurnRecord, cap: Cap, standing: Standing, items: list[Item]) -> str:
    period = {"turn": f"in {turn.account}", "day": "today", "month": "this month"}[cap.name]
    lines = [f"{dollars(standing.spent)} was spent {period}:"]
    for item in items[:_MOST_ITEMS]:
        calls = "1 call" if item.calls == 1 else f"{item.calls:,} calls"
        lines.append(f"  {dollars(item.cost)} on {_PURPOSES.get(item.purpose, item.purpose)} ({item.model}, {calls})")
    if rest := items[_MOST_ITEMS:]:
        lines.append(f"  {dollars(sum(item.cost for item in rest))} on other things")
    waiting = "the review of the turn" if turn.kind == "review" else "the turn"
    lines.append(f"Approving allows {dollars(cap.amount)} more, and denying stops {waiting}.")
    if cap.until:
        lines.append(f"Otherwise it goes on by itself at {cap.until:%H:%M %Z on %Y-%m-%d}.")
    return "\n".join(lines)
