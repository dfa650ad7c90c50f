"""Commands, recorded before they are launched."""

from dataclasses import dataclass

from perdure.core import ids
from perdure.core.errors import NotFoundError
from perdure.core.requests import TurnRef
from perdure.store import turns
from perdure.store.calls import ToolCall
from perdure.store.database import Query, Row

WATCH_TOPIC = "watch"
_AGE = "extract(epoch FROM now() - created_at)::float AS age"
_COLUMNS = f"*, {_AGE}"


@dataclass(frozen=True)
class Launch:
    claim: str
    instance: str
    age: float  # seconds since it was first recorded


def claim_of(row: Row) -> str:
    """The name by which the runner knows a command."""
    return ids.claim(row["id"], row["nonce"])


async def record(db: Query, ref: TurnRef, call: ToolCall, command: str, instance: str, background: bool) -> Launch:
    """Note the sandbox instance that is about to run a command. A retry gets the first record back."""
    values = {"id": call.id, "nonce": call.nonce, "instance": instance, "command": command, "background": background}
    row = await db.first(
        f"""INSERT INTO commands (id, nonce, owner, session_id, turn_id, instance, command, background)
            SELECT %(id)s, %(nonce)s, owner, session_id, id, %(instance)s, %(command)s, %(background)s
            FROM ({turns.HELD}) held
            ON CONFLICT (id) DO UPDATE SET id = excluded.id RETURNING id, nonce, instance, {_AGE}""",
        vars(ref) | values,
    )
    if not row:
        raise turns.superseded(ref)
    return Launch(claim_of(row), row["instance"], row["age"])


async def finish(db: Query, command_id: str, state: str, exit_code: int | None) -> None:
    """Record an end that the model is being shown."""
    await db.all(
        """UPDATE commands SET told = true, state = CASE WHEN finished_at IS NULL THEN %s ELSE state END,
               exit_code = coalesce(exit_code, %s), finished_at = coalesce(finished_at, now()) WHERE id = %s""",
        [state, exit_code, command_id],
    )


async def finish_unseen(db: Query, command_id: str, state: str, exit_code: int | None, tail: str) -> None:
    """Record the end of a background command, of which the model has yet to be told."""
    await db.all(
        """UPDATE commands SET state = %s, exit_code = %s, tail = %s, finished_at = now()
           WHERE id = %s AND finished_at IS NULL""",
        [state, exit_code, tail, command_id],
    )


async def untold(db: Query, command_id: str) -> Row | None:
    return await db.first(f"SELECT {_COLUMNS} FROM commands WHERE id = %s AND NOT told", [command_id])


async def mark_told(db: Query, command_id: str) -> bool:
    """Returns False if it was told already."""
    return bool(await db.first("UPDATE commands SET told = true WHERE id = %s AND NOT told RETURNING id", [command_id]))


async def awaiting_watchers(db: Query) -> list[Row]:
    return await db.all("SELECT id, session_id FROM commands WHERE background AND NOT told")


async def find(db: Query, command_id: str) -> Row | None:
    return await db.first("SELECT * FROM commands WHERE id = %s", [command_id])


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
           WHERE c.finished_at IS NULL AND NOT c.background AND t.finished_at IS NOT NULL
               AND (s.host = %s OR EXISTS (SELECT FROM sandboxes b
                   WHERE b.session_id = s.sandbox AND b.backend = t.backend AND b.host = ''))""",
        [host],
    )
    return [row["turn_id"] for row in rows]
