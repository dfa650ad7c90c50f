"""Waits until what a command has brought can be found."""

import sys
import time
from collections.abc import Iterator

from perdure.cli.output import tell
from perdure.client import SyncClient
from perdure.schemas.search import IndexProgress

_QUIET_SECONDS = 2
_SECONDS_A_LINE = 15
_SAFE = "It is stored, and is indexed in the background if you press Ctrl-C."


def wait_until_findable(client: SyncClient, *, messages: bool = False) -> None:
    steps = _steps(client, messages)
    start = time.monotonic()
    for _ in steps:
        if time.monotonic() - start > _QUIET_SECONDS:
            tell(_SAFE)
            show = _show_bar if sys.stderr.isatty() else _show_lines
            show(steps)


def _steps(client: SyncClient, messages: bool) -> Iterator[tuple[str, int]]:
    """What is being done, and for how many texts it is still to do."""
    while (progress := client.search.index(messages=messages)).waiting:
        yield _activity(progress), progress.by_words or progress.by_meaning
    if progress.is_model_missing:
        tell("For now it is found by its words alone. `perdure doctor` says why.")


def _activity(progress: IndexProgress) -> str:
    if progress.by_words:
        return "Indexing words"
    if progress.downloading:
        return f"Downloading {progress.downloading} from huggingface.co, once"
    return "Indexing meaning"


def _show_bar(steps: Iterator[tuple[str, int]]) -> None:
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    totals: dict[str, int] = {}
    with Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Indexing", total=None)
        for activity, left in steps:
            total = totals[activity] = max(left, totals.get(activity, 0))
            bar.update(task, description=escape(activity), total=total, completed=total - left)


def _show_lines(steps: Iterator[tuple[str, int]]) -> None:
    told: dict[str, float] = {}
    for activity, left in steps:
        if activity not in told or time.monotonic() - told[activity] > _SECONDS_A_LINE:
            told[activity] = time.monotonic()
            tell(f"{activity}: {left:,} to go.")
