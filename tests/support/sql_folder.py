"""A folder of tiny databases for `eval learning --sql`."""

import json
import sqlite3
from contextlib import closing


def write_folder(folder, names, questions):
    """Each database has one table, NAME_log, and a question for each of its rows."""
    folder.mkdir()
    lines = []
    for name in names:
        with closing(sqlite3.connect(folder / f"{name}.sqlite")) as database, database:
            database.execute(f"CREATE TABLE {name}_log (n)")
            for number in range(questions):
                database.execute(f"INSERT INTO {name}_log VALUES (?)", [number])
                sql = f"SELECT n FROM {name}_log WHERE n = {number}"
                lines.append(
                    {"db": name, "question": f"Which entry of the {name} has the number {number}?", "sql": sql}
                )
    (folder / "questions.jsonl").write_text("".join(f"{json.dumps(line)}\n" for line in lines))
    return folder
