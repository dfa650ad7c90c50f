"""What commands share: the --json flag, and printing that treats all text as text."""

import json
import sys
from collections.abc import Mapping, Sequence
from dataclasses import asdict, is_dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from perdure.core.text import one_line, printable

if TYPE_CHECKING:
    from rich.console import Console
    from rich.table import Table

Flag = Annotated[bool, Parameter(negative="", show_default=False)]
Repeated = Annotated[list[str] | None, Parameter(negative="")]
Json = Annotated[bool, Parameter(name="--json", negative="", show_default=False, help="Print one JSON value.")]
Row = Mapping[str, object]  # a table's cells, by their headings


def json_form(value: Any) -> Any:
    """A schema or a dataclass as plain JSON, for the `default` of `json.dumps`."""
    if hasattr(value, "model_dump"):  # not isinstance, which would have every command import pydantic
        return value.model_dump(mode="json")
    if is_dataclass(value) and not isinstance(value, type):
        return asdict(value)
    return str(value)


def print_json(value: object) -> None:
    indent = 2 if sys.stdout.isatty() else None
    print(json.dumps(value, indent=indent, default=json_form), flush=True)


def print_result(value: object, text: str, as_json: bool) -> None:
    """A command's result: `value` with --json, and otherwise `text`."""
    if as_json:
        print_json(value)
    else:
        say(text)


def say(text: str) -> None:
    """A result, on standard output."""
    print(printable(text), flush=True)


def tell(text: str) -> None:
    """Progress, on standard error."""
    print(printable(text), file=sys.stderr, flush=True)


def interactive() -> bool:
    return bool(sys.stdin and sys.stdin.isatty() and sys.stderr.isatty())


def console(stderr: bool = False) -> "Console":
    from rich.console import Console

    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)


def print_markdown(text: str) -> None:
    """Rendered in a terminal, and as written in a pipe."""
    if not sys.stdout.isatty():
        say(text)
        return
    from perdure.cli.markdown import SafeMarkdown

    console().print(SafeMarkdown(text))


def print_list(value: object, rows: Sequence[Row], as_json: bool, empty: str = "") -> None:
    """A command's list: `value` with --json, and otherwise a table of `rows`."""
    if as_json:
        print_json(value)
    else:
        print_table(rows, empty)


def print_table(rows: Sequence[Row], empty: str = "") -> None:
    """A table in a terminal, and tab-separated lines in a pipe. The first column is never cut."""
    if not rows:
        tell(empty)
        return
    if sys.stdout.isatty():
        console().print(table_of(rows))
    else:
        say("\n".join("\t".join(map(_cell, row.values())) for row in rows))


def table_of(rows: Sequence[Row]) -> "Table":
    from rich.table import Table

    table = Table(box=None, pad_edge=False, header_style="dim")
    for position, heading in enumerate(rows[0]):
        table.add_column(heading, no_wrap=position == 0, overflow="fold")
    for row in rows:
        table.add_row(*map(_cell, row.values()))
    return table


def _cell(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, datetime):
        return value.astimezone().strftime("%Y-%m-%d %H:%M")
    if isinstance(value, bool):
        return "yes" if value else "no"
    return one_line(str(value), 200)
