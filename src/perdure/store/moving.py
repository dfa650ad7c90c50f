"""Rewrites the paths that rows hold, for a folder that has moved."""

from perdure.store.database import Query, Transaction

_ON_HOST = "session_id IN (SELECT id FROM sessions WHERE host = %(host)s)"
_PATHS = [
    ("sessions", "directory", "host = %(host)s"),
    ("sandboxes", "directory", _ON_HOST),
    ("edits", "path", _ON_HOST),
    ("edits", "moved_from", _ON_HOST),
    ("seen_files", "path", _ON_HOST),
    ("approval_rules", "directory", "true"),
    ("jobs", "directory", "true"),
    ("skills", "place", "true"),
    ("skills", "source", "true"),
]


async def move(tx: Transaction, host: str, old: str, new: str) -> None:
    """A second run changes nothing, even if the new folder lies inside the old one."""
    values = {"host": host, "old": old, "new": new, "is_inside": new.startswith(f"{old}/")}
    for table, column, scope in _PATHS:
        await tx.execute(
            f"""UPDATE {table} SET {column} = %(new)s || substr({column}, length(%(old)s) + 1)
                WHERE {scope} AND starts_with({column} || '/', %(old)s || '/')
                AND NOT (%(is_inside)s AND starts_with({column} || '/', %(new)s || '/'))""",
            values,
        )


async def homes_of_workspaces(db: Query, host: str) -> list[tuple[str, str]]:
    """Each folder in whose `workspaces` a session works under its owner's name, with that name."""
    rows = await db.all(
        """SELECT DISTINCT left(directory, -length('/workspaces/' || owner)) AS home, owner FROM sessions
           WHERE host = %s AND right(directory, length('/workspaces/' || owner)) = '/workspaces/' || owner""",
        [host],
    )
    return [(row["home"], row["owner"]) for row in rows]
