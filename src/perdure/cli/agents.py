"""agents."""

import sys
import time
from collections import Counter
from typing import Any

from perdure.cli.output import Flag, Json, console, print_json, say, tell
from perdure.client import SyncClient
from perdure.core.text import one_line

_AT_WORK = ("queued", "running", "waiting")


def agents(turn: str | None = None, *, once: Flag = False, json: Json = False) -> None:
    """Show the sub-agents that are at work, or those of one turn. In a terminal the tree is live until they end.

    Parameters
    ----------
    once
        Print the tree as it stands, and return.
    """
    with SyncClient() as client:
        rows = client.get("/v1/agents", turn=turn)
        if json:
            return print_json(rows)
        if not rows:
            return tell("No sub-agents have run.")
        if sys.stdout.isatty() and not once:
            from rich.live import Live
            from rich.text import Text

            with Live(console=console(), transient=True) as live:
                while any(row["status"] in _AT_WORK for row in rows):
                    busy = [row for row in rows if row["status"] in _AT_WORK[1:] or not row["depth"]]
                    shown = rows if len(rows) < live.console.height - 2 else busy[: live.console.height - 2]
                    live.update(Text(_tree(shown, rows), no_wrap=True, overflow="ellipsis"))
                    time.sleep(0.5)
                    rows = client.get("/v1/agents", turn=turn)
        return say(_tree(rows, rows))


def _tree(shown: list[dict[str, Any]], rows: list[dict[str, Any]]) -> str:
    lines = [
        f"{row['status']:<9} {row['steps']:>4} steps {row['tokens']:>9,} tokens  {row['turn']}  "
        f"{'  ' * (row['depth'] - 1)}{'└ ' * bool(row['depth'])}{one_line(row['goal'], 50)}"
        for row in shown
    ]
    counts = Counter(row["status"] for row in rows if row["depth"])
    total = f"{sum(row['tokens'] for row in rows):,} tokens"
    return "\n".join([*lines, ", ".join([*(f"{count} {status}" for status, count in counts.items()), total])])
