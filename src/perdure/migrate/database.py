"""Reading a SQLite file that another agent may have open."""

import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from perdure.migrate.import_plan import Table


class Database:
    def __init__(self, connection: sqlite3.Connection) -> None:
        connection.row_factory = sqlite3.Row
        connection.text_factory = lambda data: data.decode(errors="replace")
        self._connection = connection
        self.tables = {row["name"] for row in connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}

    def rows(self, table: str, order: str = "") -> Iterator[Table]:
        """Each version has other tables and columns, so a table that is missing has no rows. Both are constants."""
        if table in self.tables:
            yield from map(dict, self._connection.execute(f"SELECT * FROM {table} {order and f'ORDER BY {order}'}"))


@contextmanager
def copy_of(source: Path) -> Iterator[Database]:
    """SQLite writes beside a database even to read it."""
    with tempfile.TemporaryDirectory() as scratch:
        for suffix in ("", "-wal", "-journal"):
            if (part := source.with_name(source.name + suffix)).is_file():
                shutil.copyfile(part, Path(scratch, part.name))
        with closing(sqlite3.connect(Path(scratch, source.name))) as connection:
            yield Database(connection)
