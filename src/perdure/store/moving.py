"""Rewrites the paths that rows hold, for a folder that has moved."""

from dataclasses import dataclass

from perdure.core.markers import FILE_EVENT
from perdure.store.database import Query, Transaction


@dataclass(frozen=True)
class _PathColumn:
    table: str
    name: str
    scope: str = "true"
    prefix: str = ""  # what stands before the path
    unique_with: tuple[str, ...] = ()


_ON_HOST = "session_id IN (SELECT id FROM sessions WHERE host = %(host)s)"
_COLUMNS = [
    _PathColumn("sessions", "directory", "host = %(host)s"),
    _PathColumn("sandboxes", "directory", _ON_HOST),
    _PathColumn("edits", "path", _ON_HOST, unique_with=("call_id",)),
    _PathColumn("edits", "moved_from", _ON_HOST),
    _PathColumn("seen_files", "path", _ON_HOST, unique_with=("session_id",)),
    _PathColumn("approval_rules", "directory", unique_with=("owner", "backend", "subject")),
    _PathColumn("approval_rules", "subject", unique_with=("owner", "backend", "directory")),
    _PathColumn("facts", "project"),
    _PathColumn("skills", "place", unique_with=("owner", "name")),
    _PathColumn("skills", "source"),
    _PathColumn("jobs", "directory"),
    _PathColumn("jobs", "event", prefix=FILE_EVENT),
    _PathColumn("jobs", "schedule", prefix=f"on {FILE_EVENT}"),
    _PathColumn("watched_files", "path", unique_with=("owner",)),
    _PathColumn("script_calls", "subject", "function = 'wait_for'", prefix=FILE_EVENT),
    _PathColumn("signal_subscriptions", "name", prefix=FILE_EVENT, unique_with=("workflow",)),
    _PathColumn("signals", "name", prefix=FILE_EVENT),
    _PathColumn("signals", "value", f"starts_with(name, '{FILE_EVENT}')", prefix='{"path": "'),
]
# An undo compares these with the row and writes them back. Only a change's first edit can have them.
_IN_CHANGES = ["{0,before,project}", "{0,after,project}", "{0,before,source}", "{0,after,source}"]


async def move(tx: Transaction, host: str, old: str, new: str) -> None:
    """A second run changes nothing, even if the new folder lies inside the old one."""
    values = {"host": host, "old": old, "new": new, "is_inside": new.startswith(f"{old}/")}
    for column in _COLUMNS:
        path = f"r.{column.name}"
        await tx.execute(
            f"""UPDATE {column.table} r SET {column.name} = {_moved(path)}
                WHERE {column.scope} AND {_has_moved(path)} AND NOT {_is_taken(column)}""",
            values | {"old": column.prefix + old, "new": column.prefix + new},
        )
    for keys in _IN_CHANGES:
        path = f"(edits #>> '{keys}')"
        await tx.execute(
            f"UPDATE changes SET edits = jsonb_set(edits, '{keys}', to_jsonb({_moved(path)})) WHERE {_has_moved(path)}",
            values,
        )


def _moved(path: str) -> str:
    return f"(%(new)s || substr({path}, length(%(old)s) + 1))"


def _has_moved(path: str) -> str:
    return f"""starts_with({path} || '/', %(old)s || '/')
               AND NOT (%(is_inside)s AND starts_with({path} || '/', %(new)s || '/'))"""


def _is_taken(column: _PathColumn) -> str:
    """A row that has the new path already stands, since a broken unique key would keep the worker from starting."""
    if not column.unique_with:
        return "false"
    same_key = " AND ".join(f"twin.{name} = r.{name}" for name in column.unique_with)
    new_path = _moved(f"r.{column.name}")
    return f"EXISTS (SELECT FROM {column.table} twin WHERE {same_key} AND twin.{column.name} = {new_path})"


async def homes_of_workspaces(db: Query, host: str) -> list[tuple[str, str]]:
    """Each folder in whose `workspaces` a session works under its owner's name, with that name."""
    rows = await db.all(
        """SELECT DISTINCT left(directory, -length('/workspaces/' || owner)) AS home, owner FROM sessions
           WHERE host = %s AND right(directory, length('/workspaces/' || owner)) = '/workspaces/' || owner""",
        [host],
    )
    return [(row["home"], row["owner"]) for row in rows]
