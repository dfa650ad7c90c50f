"""What commands share: the --json flag, and printing that treats all text as text."""

import json
import sys
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from perdure.core.text import one_line, printable

if TYPE_CHECKING:
    from rich.console import Console

Flag = Annotated[bool, Parameter(negative="", show_default=False)]
Repeated = Annotated[list[str] | None, Parameter(negative="")]
Json = Annotated[bool, Parameter(name="--json", negative="", show_default=False, help="Print one JSON value.")]


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2 if sys.stdout.isatty() else None, default=str), flush=True)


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
        return say(text)
    from perdure.cli.markdown import SafeMarkdown

    return console().print(SafeMarkdown(text))


def print_rows(rows: Sequence[Mapping[str, Any]], columns: Sequence[str], as_json: bool, empty: str) -> None:
    """A list as JSON, whole, or as a table of some of its columns. The first column is never cut."""
    if as_json:
        return print_json(rows)
    if not rows:
        return tell(empty)
    cells = [[_cell(column, row.get(column)) for column in columns] for row in rows]
    if not sys.stdout.isatty():
        return say("\n".join("\t".join(line) for line in cells))
    from rich.table import Table

    table = Table(box=None, pad_edge=False, header_style="dim")
    for column in columns:
        table.add_column(column.removesuffix("_at").replace("_", " "), no_wrap=column == columns[0], overflow="fold")
    for line in cells:
        table.add_row(*line)
    return console().print(table)


def _cell(column: str, value: Any) -> str:
    if column.endswith("_at") and value:
        from datetime import datetime

        return datetime.fromisoformat(str(value)).astimezone().strftime("%Y-%m-%d %H:%M")
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "" if value is None else one_line(str(value), 200)
