"""How figures, times and diffs are shown."""

import json
from collections.abc import Iterator
from datetime import UTC, datetime

from markupsafe import Markup

from perdure.core.durations import shown_duration
from perdure.core.usage import shown_cost

_RECENT_SECONDS = 7 * 86_400
_DIFF_LINES = {"+++": "file", "---": "file", "diff ": "file", "@@": "hunk", "+": "added", "-": "removed"}


def cost(amount: float | None, unpriced_calls: int = 0) -> str:
    """Nothing where nothing was spent."""
    if amount is None and not unpriced_calls:
        return ""
    return shown_cost(amount, unpriced_calls).replace("unknown", "no price")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def moment(when: datetime | None) -> Markup:
    """As its distance from now, within a week."""
    if not when:
        return Markup()
    ahead = (when - datetime.now(UTC)).total_seconds()
    local = when.astimezone()
    unit = max(size for size in (1, 60, 3600, 86_400) if size <= max(1, abs(ahead)))
    distance = shown_duration(round(abs(ahead) / unit) * unit)
    if abs(ahead) > _RECENT_SECONDS:
        text = f"{local.day} {local:%b %Y}"
    elif abs(ahead) < 60:
        text = "in a moment" if ahead > 0 else "just now"
    else:
        text = f"in {distance}" if ahead > 0 else f"{distance} ago"
    return Markup('<time datetime="{}" title="{}">{}</time>').format(when.isoformat(), f"{local:%c %Z}", text)


def pretty(value: object) -> str:
    if isinstance(value, str):
        return value
    return json.dumps(value, indent=2, ensure_ascii=False)


def diff_lines(diff: str) -> Iterator[tuple[str, str]]:
    """Each line, after the class that colours it."""
    for line in diff.removesuffix("\n").split("\n"):
        yield next((kind for start, kind in _DIFF_LINES.items() if line.startswith(start)), "same"), line
