"""Judges a query by its rows. It runs here, on the original file, where nothing in the sandbox can reach it."""

import math
import re
import sqlite3
import time
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

Value = int | float | str | bytes | None
Row = Sequence[Value]

MAX_ROWS = 100_000
_SECONDS = 30
_LONGEST_VALUE = 1_000_000
_MOST_BYTES = 100_000_000
_TOLERANCE = 1e-9
_ALLOWED = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE)
_QUOTED = re.compile(r"""'[^']*'|"[^"]*"|`[^`]*`|\[[^\]]*\]|--[^\n]*|/\*.*?\*/""", re.S)
_INNERMOST = re.compile(r"\([^()]*\)")
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,17})(\.[0-9]+)?")


class QueryError(Exception):
    """The query did not run, or passed a limit."""


@dataclass(frozen=True)
class Result:
    rows: list[Row]
    reads_a_table: bool


def run(database: Path, sql: str, parameters: Sequence[Value] = ()) -> Result:
    """One statement that only reads."""
    actions = set()

    def authorize(action: int, *_: object) -> int:
        actions.add(action)
        return sqlite3.SQLITE_OK if action in _ALLOWED else sqlite3.SQLITE_DENY

    deadline = time.monotonic() + _SECONDS
    try:
        with closing(sqlite3.connect(f"{database.resolve().as_uri()}?immutable=1", uri=True)) as connection:
            connection.text_factory = lambda data: data.decode(errors="replace")
            connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, _LONGEST_VALUE)
            connection.set_progress_handler(lambda: time.monotonic() > deadline, 10_000)
            connection.set_authorizer(authorize)
            rows = list(_limited(connection.execute(sql, parameters)))
    except (sqlite3.Error, OverflowError, ValueError) as error:
        raise QueryError(str(error)) from error
    return Result(rows, sqlite3.SQLITE_READ in actions)


def _limited(cursor: sqlite3.Cursor) -> Iterator[Row]:
    size = 0
    for count, row in enumerate(cursor, 1):
        size += sum(len(value) for value in row if isinstance(value, str | bytes))
        if count > MAX_ROWS or size > _MOST_BYTES:
            raise QueryError(f"its result has more than {MAX_ROWS:,} rows or {_MOST_BYTES:,} bytes")
        yield row


def is_ordered(sql: str) -> bool:
    """Whether the outermost query has an ORDER BY."""
    outer = _QUOTED.sub(" ", sql)
    while _INNERMOST.search(outer):
        outer = _INNERMOST.sub(" ", outer)
    return bool(re.search(r"\border\s+by\b", outer, re.I))


def same_rows(given: Sequence[Row], right: Sequence[Row], ordered: bool) -> bool:
    """Whether some order of the columns makes the rows equal. Repeated rows count, and 2, 2.0 and "2" are one value."""
    if len(given) != len(right):
        return False
    if not right:
        return True
    if len(given[0]) != len(right[0]):
        return False
    wanted = _columns(right)
    known = sorted({value for column in wanted for value in column if isinstance(value, float)})
    offered = [tuple(_snapped(value, known) for value in column) for column in _columns(given)]
    return _can_arrange([], offered, wanted, ordered)


Column = tuple[Value, ...]


def _columns(rows: Sequence[Row]) -> list[Column]:
    return [tuple(map(_plain, column)) for column in zip(*rows, strict=True)]


def _plain(value: Value) -> Value:
    """A whole number as an int, whichever type held it."""
    if isinstance(value, str) and _NUMBER.fullmatch(value):
        value = float(value) if "." in value else int(value)
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value


def _snapped(value: Value, known: list[float]) -> Value:
    """Sums in another order differ in their last digits, so a fraction counts as the right one that it is close to."""
    if not isinstance(value, float) or not math.isfinite(value):
        return value
    at = bisect_left(known, value)
    nearest = min([*known[max(0, at - 1) : at + 1], round(value)], key=lambda each: abs(each - value))
    if math.isclose(value, nearest, rel_tol=_TOLERANCE):
        return nearest
    return value


def _can_arrange(placed: list[Column], left: list[Column], wanted: list[Column], ordered: bool) -> bool:
    """Places one column at a time, and gives up on an arrangement as soon as the rows so far differ."""
    so_far = list(zip(*placed, strict=True))
    right = list(zip(*wanted[: len(placed)], strict=True))
    if so_far != right and (ordered or Counter(so_far) != Counter(right)):
        return False
    for column in dict.fromkeys(left):
        rest = left.copy()
        rest.remove(column)
        if _can_arrange([*placed, column], rest, wanted, ordered):
            return True
    return not left
