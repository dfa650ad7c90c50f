"""The stretches in which turns changed a workspace, and the rewinds that took them back."""

from datetime import datetime

from perdure.schemas.base import Schema
from perdure.store.database import Query, Transaction
from perdure.store.sessions import SessionRecord

_OF_A_REWIND = ""  # in the place of a turn's id


class Checkpoint(Schema):
    id: int
    session_id: str
    turn_id: str
    sandbox: str
    is_open: bool
    before: str  # git trees
    after: str
    left_out: list[str]
    problem: str  # why it holds nothing


class RewindRecord(Schema):
    id: int
    turn_id: str
    hidden: list[int]


class ShownTurn(Schema):
    """One that the model still sees."""

    id: str
    number: int
    text: str
    first_message: int


async def find_open(db: Query, turn_id: str) -> Checkpoint | None:
    return await db.find(Checkpoint, "SELECT * FROM checkpoints WHERE turn_id = %s AND is_open", [turn_id])


async def begin(
    db: Query, session_id: str, turn_id: str, sandbox: str, before: str, left_out: list[str], problem: str = ""
) -> Checkpoint:
    """If one is open already, that comes back."""
    columns = {"session_id": session_id, "turn_id": turn_id, "sandbox": sandbox}
    columns_of_start = {"before": before, "left_out": left_out, "problem": db.redact(problem)}
    same = "(turn_id, session_id, sandbox) WHERE is_open DO UPDATE SET is_open = true"
    return await db.add(Checkpoint, "checkpoints", {**columns, **columns_of_start}, on_conflict=same)


async def begin_for_rewind(db: Query, session_id: str, sandbox: str, before: str, left_out: list[str]) -> Checkpoint:
    """A rewind that was cut short has left one, which stands unless a turn has run since."""
    await db.execute(
        """DELETE FROM checkpoints c WHERE session_id = %s AND turn_id = %s AND is_open
           AND EXISTS (SELECT FROM turns t WHERE t.session_id = c.session_id AND t.created_at > c.created_at)""",
        [session_id, _OF_A_REWIND],
    )
    return await begin(db, session_id, _OF_A_REWIND, sandbox, before, left_out)


async def end(db: Query, checkpoint_id: int, after: str, problem: str = "", made_by: int | None = None) -> None:
    sql = "UPDATE checkpoints SET is_open = false, after = %s, problem = %s, made_by = %s WHERE id = %s AND is_open"
    await db.execute(sql, [after, db.redact(problem), made_by, checkpoint_id])


async def was_reported(db: Query, session_id: str, problem: str) -> bool:
    sql = "SELECT id FROM checkpoints WHERE session_id = %s AND problem = %s LIMIT 1"
    return await db.any(sql, [session_id, db.redact(problem)])


async def standing(db: Query, session_id: str, first_turn: int = 0) -> list[Checkpoint]:
    """Those of the turns from that number on that were not rewound, the earliest first."""
    sql = """SELECT c.* FROM checkpoints c JOIN turns t ON t.id = c.turn_id
             WHERE c.session_id = %s AND t.number >= %s AND reverted_by IS NULL ORDER BY c.id"""
    return await db.records(Checkpoint, sql, [session_id, first_turn])


async def of_turn(db: Query, turn_id: str) -> list[Checkpoint]:
    sql = """SELECT * FROM checkpoints
             WHERE session_id = (SELECT session_id FROM turns WHERE id = %s) AND turn_id = %s ORDER BY id"""
    return await db.records(Checkpoint, sql, [turn_id, turn_id])


async def nearest_tree(db: Query, session: SessionRecord, moment: datetime) -> str:
    """The session's local workspace as it was recorded nearest to a moment, or nothing if now is nearer."""
    tree = await db.value(
        """SELECT CASE WHEN c.created_at < %(moment)s THEN c.after ELSE c.before END
           FROM checkpoints c JOIN sessions s ON s.id = c.session_id JOIN sandboxes b ON b.id = c.sandbox
           WHERE s.owner = %(owner)s AND s.host = %(host)s AND s.directory = %(directory)s
               AND b.settings ->> 'kind' = 'local' AND NOT c.is_open AND c.problem = ''
               AND c.created_at > %(moment)s - (now() - %(moment)s)
           ORDER BY abs(extract(epoch FROM c.created_at - %(moment)s)) LIMIT 1""",
        {"owner": session.owner, "host": session.host, "directory": session.directory, "moment": moment},
    )
    return str(tree or "")


async def made_by(db: Query, rewind_id: int) -> list[Checkpoint]:
    return await db.records(Checkpoint, "SELECT * FROM checkpoints WHERE made_by = %s ORDER BY id", [rewind_id])


async def shown_turns(db: Query, session_id: str) -> list[ShownTurn]:
    sql = """SELECT t.id, t.number, left(t.text, 1000) AS text, min(m.id) AS first_message
             FROM turns t JOIN messages m ON m.turn_id = t.id AND NOT m.hidden
             WHERE t.session_id = %s GROUP BY t.id ORDER BY t.number"""
    return await db.records(ShownTurn, sql, [session_id])


async def add_rewind(tx: Transaction, session_id: str, turn: ShownTurn, reverted: list[Checkpoint]) -> RewindRecord:
    """Hide the turn and all that follows it."""
    rewind = await tx.record(
        RewindRecord,
        """WITH hidden AS (
               UPDATE messages SET hidden = true WHERE session_id = %(session)s AND id >= %(first)s AND NOT hidden
               RETURNING id)
           INSERT INTO rewinds (session_id, turn_id, hidden)
           SELECT %(session)s, %(turn)s, array_agg(id) FROM hidden RETURNING *""",
        {"session": session_id, "turn": turn.id, "first": turn.first_message},
    )
    ids = [checkpoint.id for checkpoint in reverted]
    await tx.execute("UPDATE checkpoints SET reverted_by = %s WHERE id = ANY(%s)", [rewind.id, ids])
    return rewind


async def latest_rewind(db: Query, session_id: str) -> RewindRecord | None:
    sql = "SELECT * FROM rewinds WHERE session_id = %s ORDER BY id DESC LIMIT 1"
    return await db.find(RewindRecord, sql, [session_id])


async def remove_rewind(tx: Transaction, rewind: RewindRecord) -> None:
    await tx.execute("UPDATE messages SET hidden = false WHERE id = ANY(%s)", [rewind.hidden])
    await tx.execute("DELETE FROM rewinds WHERE id = %s", [rewind.id])


async def allow_for_files(tx: Transaction) -> None:
    """The transaction waits while a sandbox is woken and its files are written."""
    await tx.execute("SET LOCAL idle_in_transaction_session_timeout = '30min'")
