"""A turn's rows, read by its steps."""

from dataclasses import dataclass

from perdure.core import ids
from perdure.core.errors import NotFoundError
from perdure.schemas.messages import StoredImage
from perdure.schemas.sessions import Message, SessionKind
from perdure.schemas.timeline import ModelCall, ToolCallDetail, ToolRun
from perdure.store.database import Query

# Of rows of `usage` named u. A call that is no step, such as a summary, goes with the step that followed it.
MODEL_CALL = """u.id, u.purpose, u.model, u.state, u.prompt_tokens, u.completion_tokens, u.cached_tokens,
    u.cache_write_tokens, u.cost, u.created_at AS started_at, u.finished_at, u.request IS NOT NULL AS has_request,
    coalesce(u.step, (SELECT min(m.step) FROM messages m WHERE m.turn_id = u.turn_id AND m.role = 'assistant'
                      AND m.created_at >= u.created_at - interval '5 milliseconds'),
             (SELECT steps FROM turns WHERE id = u.turn_id), 0) AS step"""
# Of rows of `tool_calls` named c.
_TOOL_RUN = """c.id, c.step, c.name, c.summary, c.ok, c.created_at AS started_at, c.finished_at,
    c.parent_id AS made_by, m.id AS message, coalesce(jsonb_array_length(m.images), 0) AS images"""
_TEXTS = """c.details ->> 'diff' AS diff,
    CASE WHEN length(c.output) > %(most)s
         THEN left(c.output, %(most)s / 2) || E'\\n[…]\\n' || right(c.output, %(most)s / 2)
         ELSE coalesce(c.output, '') END AS output,
    (SELECT coalesce(jsonb_object_agg(key, CASE WHEN length(value::text) > %(most)s
        THEN to_jsonb(left(value #>> '{}', %(most)s) || ' […]') ELSE value END), '{}')
     FROM jsonb_each(c.arguments)) AS arguments"""
_WITH_RESULT = """LEFT JOIN messages m ON m.turn_id = c.turn_id AND m.step = c.step AND m.role = 'tool'
    AND m.position = c.position AND c.parent_id IS NULL"""
# The call that only stands for a goal or a script.
_IS_REAL = "NOT (c.id = %(stand_in)s AND c.name IN ('goal', 'workflow'))"


@dataclass(frozen=True)
class Words:
    message: int
    step: int
    position: int
    role: str
    text: str
    images: int
    hidden: bool


@dataclass(frozen=True)
class Lineage:
    kind: SessionKind
    parent: str | None
    agents: int


async def step_numbers(db: Query, turn_id: str, before: int, limit: int) -> list[int]:
    """The latest first."""
    return await db.values(
        """SELECT step FROM (
               SELECT step FROM messages WHERE turn_id = %(turn)s UNION SELECT step FROM usage WHERE turn_id = %(turn)s
               UNION SELECT step FROM tool_calls WHERE turn_id = %(turn)s) steps
           WHERE step > 0 AND step < %(before)s ORDER BY step DESC LIMIT %(limit)s""",
        {"turn": turn_id, "before": before, "limit": limit},
    )


async def words(db: Query, turn_id: str, steps: range) -> list[Words]:
    """What the user and the model said in those steps, and the turn's own message."""
    return await db.records(
        Words,
        """SELECT id AS message, step, position, role, content AS text, jsonb_array_length(images) AS images, hidden
           FROM messages WHERE turn_id = %s AND role <> 'tool' AND (step = 0 OR step >= %s AND step < %s)
           ORDER BY id""",
        [turn_id, steps.start, steps.stop],
    )


async def model_calls(db: Query, turn_id: str, steps: range) -> list[ModelCall]:
    sql = f"""SELECT * FROM (SELECT {MODEL_CALL} FROM usage u WHERE turn_id = %s) calls
              WHERE step >= %s AND step < %s ORDER BY id"""
    return await db.records(ModelCall, sql, [turn_id, steps.start, steps.stop])


async def tool_runs(db: Query, turn_id: str, steps: range, a_step: int) -> list[ToolRun]:
    """Up to `a_step` calls of each step."""
    return await db.records(
        ToolRun,
        f"""WITH placed AS (
                SELECT id, row_number() OVER (
                    PARTITION BY step ORDER BY parent_id IS NOT NULL, created_at, position) AS place
                FROM tool_calls c WHERE turn_id = %(turn)s AND step >= %(first)s AND step < %(stop)s AND {_IS_REAL})
            SELECT {_TOOL_RUN} FROM placed JOIN tool_calls c USING (id) {_WITH_RESULT}
            WHERE place <= %(a_step)s ORDER BY c.step, place""",
        {"turn": turn_id, "first": steps.start, "stop": steps.stop, "stand_in": ids.call_id(turn_id, 0, 0)}
        | {"a_step": a_step},
    )


async def tool_call(db: Query, owner: str, call_id: str, characters: int) -> ToolCallDetail:
    """With its texts cut to so many characters."""
    sql = f"SELECT {_TOOL_RUN}, {_TEXTS} FROM tool_calls c {_WITH_RESULT} WHERE c.id = %(call)s AND c.owner = %(owner)s"
    found = await db.find(ToolCallDetail, sql, {"call": call_id, "owner": owner, "most": characters})
    if not found:
        raise NotFoundError(f"No tool call {call_id!r}.")
    return found


async def turn_numbers(db: Query, session_id: str, before: int, limit: int) -> list[int]:
    """The latest first, without those that only steered another."""
    sql = """SELECT number FROM turns WHERE session_id = %s AND number < %s AND merged_into IS NULL
             ORDER BY number DESC LIMIT %s"""
    return await db.values(sql, [session_id, before, limit])


async def lineage(db: Query, turn_id: str) -> Lineage:
    sql = """SELECT kind, parent_id AS parent, (SELECT count(*) FROM turns c WHERE c.parent_id = t.id) AS agents
             FROM turns t WHERE id = %s"""
    return await db.record(Lineage, sql, [turn_id])


async def inherited(db: Query, session_id: str, limit: int) -> list[Message]:
    sql = f"""SELECT {", ".join(Message.model_fields)} FROM messages
              WHERE session_id = %s AND turn_id IS NULL AND NOT hidden AND role <> 'tool' AND content <> ''
              ORDER BY id DESC LIMIT %s"""
    return (await db.records(Message, sql, [session_id, limit]))[::-1]


async def image(db: Query, owner: str, message: int, position: int) -> StoredImage:
    sql = "SELECT images -> %s::int FROM messages WHERE id = %s AND owner = %s"
    found: StoredImage | None = await db.value(sql, [position, message, owner])
    if not found:
        raise NotFoundError("That message has no such image.")
    return found


async def resume_after(db: Query, turn_id: str) -> int:
    """The latest event, or the one before the first question that is still open."""
    return int(
        await db.value(
            """SELECT coalesce(min(e.id - 1) FILTER (WHERE a.id IS NOT NULL), max(e.id), 0) FROM events e
               LEFT JOIN approvals a ON e.kind = 'approval' AND a.id = e.data ->> 'id' AND a.state = 'pending'
               WHERE e.turn_id = %s""",
            [turn_id],
        )
    )
