"""ps."""

import sys
import time

from perdure.cli.output import Flag, Json, Row, console, print_list, table_of
from perdure.client import SyncClient
from perdure.core.durations import shown_duration
from perdure.core.errors import UsageError
from perdure.core.text import one_line
from perdure.core.usage import dollars
from perdure.schemas.processes import Process

_NOTHING = "Nothing is running or waiting."


def ps(*, watch: Flag = False, json: Json = False) -> None:
    """List the turns, background commands and workflows that run or wait. `perdure stop` takes any of their ids.

    Parameters
    ----------
    watch
        Keep the list live until Ctrl-C.
    """
    if watch and json:
        raise UsageError("--json prints one value, so it cannot go with --watch.")
    with SyncClient() as client:
        if not watch:
            found = client.processes.list()
            print_list(found, [_row(each) for each in found], json, _NOTHING)
        elif sys.stdout.isatty():
            _show_live(client)
        else:
            _print_changes(client)


def _row(process: Process) -> Row:
    return {
        "id": process.id,
        "kind": process.role if process.kind == "turn" else process.kind,
        "status": process.status,
        "age": shown_duration(process.age),
        "cost": None if process.cost is None else dollars(process.cost),
        "title": one_line(process.title, 40),
        "waits for": one_line(process.wait, 60),
    }


def _show_live(client: SyncClient) -> None:
    from rich.live import Live

    with Live(console=console(), auto_refresh=False) as live:
        while True:
            rows = [_row(each) for each in client.processes.list(limit=max(1, live.console.height - 2))]
            live.update(table_of(rows) if rows else _NOTHING, refresh=True)
            time.sleep(1)


def _print_changes(client: SyncClient) -> None:
    """In a pipe, the list comes again whenever more than an age has changed."""
    shown = None
    while True:
        found = client.processes.list()
        ageless = [Process.of(each, age=0) for each in found]
        if ageless != shown:
            shown = ageless
            print_list(found, [_row(each) for each in found], as_json=False, empty=_NOTHING)
            print(flush=True)
        time.sleep(1)
