"""Runs SQL on a SQLite file. The request is JSON on standard input."""

from __future__ import annotations

import json
import sqlite3
import sys
import time
from pathlib import Path
from typing import Any, Iterator  # noqa: UP035

LONGEST_ROW = 20_000


def statements(script: str) -> Iterator[str]:
    pending = ""
    for piece in script.split(";"):
        pending += piece + ";"
        if sqlite3.complete_statement(pending):
            yield pending
            pending = ""
    if pending:
        yield pending


def shown(value: Any) -> Any:
    return f"<{len(value)} bytes>" if isinstance(value, bytes) else value


def print_rows(cursor: sqlite3.Cursor, limit: int, for_script: bool, wants_all: bool, most_bytes: int) -> None:
    """A model gets long rows clipped, and a footer. A script gets whole rows only, or an error."""
    rows = cursor.fetchmany(limit + 1)
    if wants_all and len(rows) > limit:
        raise OverflowError(f"a script may get {limit:,} rows; use LIMIT and OFFSET, or Python's sqlite3")
    size = 0
    for row in [[column[0] for column in cursor.description], *rows[:limit]]:
        text = json.dumps([shown(value) for value in row], ensure_ascii=False)
        if len(text) > LONGEST_ROW and not for_script:
            text = f"{text[:LONGEST_ROW]}… [The row is cut. Select fewer columns, or parts with substr().]"
        line = text.encode()
        size += len(line)
        if for_script and size > most_bytes:
            raise OverflowError(f"a script may get {most_bytes:,} bytes; use LIMIT and OFFSET, or Python's sqlite3")
        sys.stdout.buffer.write(line + b"\n")
    if len(rows) > limit and not for_script:
        print(f"[Only the first {limit} rows are shown. Use LIMIT and OFFSET for the rest.]", flush=True)


def run(path: str, sql: str, parameters: list[Any], write: bool, **shape: Any) -> None:
    address = f"{Path(path).as_uri()}?mode={'rwc' if write else 'ro'}"
    db = sqlite3.connect(address, uri=True, isolation_level=None)
    db.text_factory = lambda data: data.decode(errors="replace")
    deadline = time.monotonic() + 45
    db.set_progress_handler(lambda: time.monotonic() > deadline, 10_000)
    db.execute("BEGIN")
    # ATTACH, which VACUUM INTO uses too, would reach a file that was not approved.
    refused = (sqlite3.SQLITE_ATTACH, sqlite3.SQLITE_TRANSACTION)
    db.set_authorizer(lambda action, *_: sqlite3.SQLITE_DENY if action in refused else sqlite3.SQLITE_OK)
    for statement in statements(sql):
        if not statement.strip("; \n\t"):
            continue
        cursor = db.execute(statement, parameters)
        if cursor.description:
            print_rows(cursor, **shape)
        cursor.close()
    db.set_authorizer(lambda *_: sqlite3.SQLITE_OK)
    db.commit()
    if write:
        print(f"Committed. Rows changed: {db.total_changes}.")


if __name__ == "__main__":
    try:
        run(**json.load(sys.stdin))
    except (sqlite3.Error, OverflowError) as error:
        sys.exit(f"SQLite: {error}. Nothing was changed.")
