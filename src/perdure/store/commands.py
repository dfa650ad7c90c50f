"""Commands, recorded before they are launched."""

from perdure.core.errors import NotFoundError
from perdure.store.database import Query, Row
from perdure.store.turns import Turn

_COLUMNS = "*, extract(epoch FROM now() - created_at)::float AS age"


async def record(db: Query, turn: Turn, command_id: str, command: str, instance: str, background: bool) -> Row:
    """Note the sandbox instance that is about to run a command. A retry gets the first record back."""
    return await db.one(
        f"""INSERT INTO commands (id, owner, session_id, turn_id, instance, command, background)
            VALUES (%s, %s, %s, %s, %s, %s, %s) ON CONFLICT (id) DO UPDATE SET id = excluded.id RETURNING {_COLUMNS}""",
        [command_id, turn.owner, turn.session_id, turn.id, instance, command, background],
    )


async def finish(db: Query, command_id: str, state: str, exit_code: int | None) -> None:
    await db.all(
        "UPDATE commands SET state = %s, exit_code = %s, finished_at = now() WHERE id = %s AND finished_at IS NULL",
        [state, exit_code, command_id],
    )


async def get(db: Query, session_id: str, command_id: str) -> Row:
    row = await db.first(f"SELECT {_COLUMNS} FROM commands WHERE id = %s AND session_id = %s", [command_id, session_id])
    if not row:
        raise NotFoundError(f"No process {command_id!r} in this session. The action 'list' shows them.")
    return row


async def in_background(db: Query, session_id: str) -> list[Row]:
    sql = f"SELECT {_COLUMNS} FROM commands WHERE session_id = %s AND background ORDER BY created_at"
    return await db.all(sql, [session_id])


async def in_foreground(db: Query, turn_id: str) -> list[Row]:
    return await db.all(
        "SELECT * FROM commands WHERE turn_id = %s AND finished_at IS NULL AND NOT background", [turn_id]
    )


async def turns_with_strays(db: Query, host: str) -> list[str]:
    """Ended turns whose commands could not be reached when they ended."""
    rows = await db.all(
        """SELECT DISTINCT c.turn_id FROM commands c JOIN turns t ON t.id = c.turn_id
           JOIN sessions s ON s.id = c.session_id
           WHERE c.finished_at IS NULL AND NOT c.background AND t.finished_at IS NOT NULL AND s.host = %s""",
        [host],
    )
    return [row["turn_id"] for row in rows]
