"""Commands, recorded before they are launched."""

from perdure.core import ids
from perdure.core.errors import NotFoundError
from perdure.schemas.base import Schema
from perdure.schemas.turns import TurnRef
from perdure.store import reconciling, turns
from perdure.store.calls import ToolCall
from perdure.store.database import Query

_COLUMNS = "*, extract(epoch FROM now() - created_at)::float AS age, finished_at IS NOT NULL AS finished"
# Of a command named c: its large output is cut once its session is quiet, or has had five more like it.
IS_TO_CUT = """c.is_large AND c.told AND (
    NOT EXISTS (SELECT FROM turns WHERE session_id = c.session_id AND finished_at IS NULL)
    OR 5 <= (SELECT count(*) FROM commands
             WHERE is_large AND session_id = c.session_id AND finished_at > c.finished_at))"""


class CommandRecord(Schema):
    id: str
    nonce: str
    owner: str
    background: bool
    session_id: str
    turn_id: str
    instance: str  # of the sandbox that was to run it
    command: str
    state: str
    exit_code: int | None
    finished: bool
    told: bool  # whether the model knows that it has ended
    stopping: bool
    tail: str
    age: float  # seconds since it was first recorded

    @property
    def claim(self) -> str:
        """The name by which the runner knows it."""
        return ids.claim(self.id, self.nonce)


async def record(
    db: Query, ref: TurnRef, call: ToolCall, command: str, instance: str, background: bool
) -> CommandRecord:
    """Note the sandbox instance that is about to run a command. A retry gets the first record back."""
    values = {"id": call.id, "nonce": call.nonce, "instance": instance, "command": command, "background": background}
    recorded = await db.find(
        CommandRecord,
        f"""INSERT INTO commands (id, nonce, owner, session_id, turn_id, instance, command, background)
            SELECT %(id)s, %(nonce)s, owner, session_id, id, %(instance)s, %(command)s, %(background)s
            FROM ({turns.HELD}) held
            ON CONFLICT (id) DO UPDATE SET id = excluded.id RETURNING {_COLUMNS}""",
        vars(ref) | values,
    )
    if not recorded:
        raise turns.superseded(ref)
    return recorded


async def finish(db: Query, command_id: str, state: str, exit_code: int | None, is_large: bool = False) -> None:
    """Record an end that the model is being shown."""
    await db.execute(
        """UPDATE commands SET told = true, state = CASE WHEN finished_at IS NULL THEN %s ELSE state END,
               exit_code = coalesce(exit_code, %s), finished_at = coalesce(finished_at, now()),
               is_large = is_large OR %s WHERE id = %s""",
        [state, exit_code, is_large, command_id],
    )


async def mark_large(db: Query, command_ids: list[str], is_large: bool) -> None:
    await db.execute("UPDATE commands SET is_large = %s WHERE id = ANY(%s)", [is_large, command_ids])


async def finish_unseen(db: Query, command_id: str, state: str, exit_code: int | None, output: str, kept: int) -> None:
    """Record the end of a background command, of which the model has yet to be told, with `kept` of its characters."""
    await db.execute(
        """UPDATE commands SET state = %s, exit_code = %s, tail = %s, finished_at = now()
           WHERE id = %s AND finished_at IS NULL""",
        [state, exit_code, db.redact(output)[-kept:], command_id],
    )


async def mark_told(db: Query, command_id: str) -> bool:
    """Returns False if it was told already."""
    return await db.any("UPDATE commands SET told = true WHERE id = %s AND NOT told RETURNING id", [command_id])


async def request_stop(db: Query, command_ids: list[str]) -> None:
    """Have the watches of background commands kill them, and report to nobody."""
    sql = """UPDATE commands SET stopping = true WHERE id = ANY(%s) AND background AND NOT told
             RETURNING id AS command, session_id AS session"""
    for row in await db.all(sql, [command_ids]):
        await db.notify(reconciling.WAKE_TOPIC, row)


async def watched_for(db: Query, turn_id: str) -> list[str]:
    """The background commands of a turn and of its sub-agents, of whose ends nobody has been told."""
    return await db.values(
        """WITH RECURSIVE tree AS (
               SELECT id FROM turns WHERE id = %s UNION SELECT t.id FROM turns t JOIN tree ON t.parent_id = tree.id)
           SELECT id FROM commands WHERE background AND NOT told AND turn_id IN (SELECT id FROM tree)""",
        [turn_id],
    )


async def find(db: Query, command_id: str) -> CommandRecord | None:
    return await db.find(CommandRecord, f"SELECT {_COLUMNS} FROM commands WHERE id = %s", [command_id])


async def get(db: Query, session_id: str, command_id: str) -> CommandRecord:
    command = await find(db, command_id)
    if not command or command.session_id != session_id:
        raise NotFoundError(f"No process {command_id!r} in this session. The action 'list' shows them.")
    return command


async def in_background(db: Query, session_id: str) -> list[CommandRecord]:
    sql = f"SELECT {_COLUMNS} FROM commands WHERE session_id = %s AND background ORDER BY created_at"
    return await db.records(CommandRecord, sql, [session_id])


async def in_foreground(db: Query, turn_id: str) -> list[CommandRecord]:
    sql = f"SELECT {_COLUMNS} FROM commands WHERE turn_id = %s AND finished_at IS NULL AND NOT background"
    return await db.records(CommandRecord, sql, [turn_id])


async def in_sandbox(db: Query, sandbox_id: str) -> list[CommandRecord]:
    """Those that are running."""
    return await _of_sandbox(db, sandbox_id, "finished_at IS NULL")


async def untold_in_sandbox(db: Query, sandbox_id: str) -> list[CommandRecord]:
    return await _of_sandbox(db, sandbox_id, "NOT told")


async def to_cut_in_sandbox(db: Query, sandbox_id: str) -> list[CommandRecord]:
    return await _of_sandbox(db, sandbox_id, IS_TO_CUT)


async def _of_sandbox(db: Query, sandbox_id: str, condition: str) -> list[CommandRecord]:
    sql = f"""SELECT {_COLUMNS} FROM commands c WHERE {condition} AND turn_id IN (
                  SELECT t.id FROM sandboxes b JOIN sessions s ON s.sandbox = b.session_id
                  JOIN turns t ON t.session_id = s.id AND t.backend = b.backend WHERE b.id = %s)"""
    return await db.records(CommandRecord, sql, [sandbox_id])
