"""agents."""

import sys
import time
from collections import Counter

from perdure.cli.output import Flag, Json, console, print_json, say, tell
from perdure.client import SyncClient
from perdure.core.text import one_line
from perdure.schemas.sessions import AgentTurn
from perdure.schemas.turns import ENDED


def agents(turn: str | None = None, *, once: Flag = False, json: Json = False) -> None:
    """Show the sub-agents that are at work, or those of one turn. In a terminal the tree is live until they end.

    Parameters
    ----------
    once
        Print the tree as it stands, and return.
    """
    with SyncClient() as client:
        turns = client.sessions.agents(turn=turn)
        if json:
            print_json(turns)
        elif not turns:
            tell("No sub-agents have run.")
        else:
            if sys.stdout.isatty() and not once:
                turns = _watch(client, turn, turns)
            say(_tree(turns, turns))


def _watch(client: SyncClient, root: str | None, turns: list[AgentTurn]) -> list[AgentTurn]:
    """Show the tree live, and return it once all its turns have ended."""
    from rich.live import Live
    from rich.text import Text

    with Live(console=console(), transient=True) as live:
        while any(turn.status not in ENDED for turn in turns):
            room = live.console.height - 2
            shown = turns
            if len(turns) >= room:
                shown = [turn for turn in turns if turn.status in ("running", "waiting") or not turn.depth][:room]
            live.update(Text(_tree(shown, turns), no_wrap=True, overflow="ellipsis"))
            time.sleep(0.5)
            turns = client.sessions.agents(turn=root)
    return turns


def _tree(shown: list[AgentTurn], every: list[AgentTurn]) -> str:
    counts = Counter(turn.status for turn in every if turn.depth)
    totals = [f"{count} {status}" for status, count in counts.items()]
    totals.append(f"{sum(turn.tokens for turn in every):,} tokens")
    return "\n".join([*map(_line, shown), ", ".join(totals)])


def _line(turn: AgentTurn) -> str:
    branch = ""
    if turn.depth:
        branch = "  " * (turn.depth - 1) + "└ "
    unit = "step" if turn.steps == 1 else "steps"
    figures = f"{turn.status:<9} {turn.steps:>4} {unit:<5} {turn.tokens:>9,} tokens"
    return f"{figures}  {turn.turn}  {branch}{one_line(turn.goal, 50)}"
