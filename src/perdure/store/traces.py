"""What was said and done in a session, read as evidence."""

from typing import TypeVar

from perdure.store.database import Query

T = TypeVar("T")
_MOST = 300


async def user_messages(db: Query, kind: type[T], session_id: str, through_turn: int) -> list[T]:
    """The user's own messages, oldest first. Those that Perdure or another agent wrote are not among them."""
    rows = await db.records(
        kind,
        f"""SELECT m.id, m.session_id, t.id AS turn_id, left(m.content, 20000) AS text FROM messages m
            JOIN turns t ON t.id = m.turn_id
            WHERE m.session_id = %s AND m.role = 'user' AND NOT m.hidden AND m.content <> '' AND t.number <= %s
                AND t.kind = 'chat' AND t.source <> 'background' ORDER BY m.id DESC LIMIT {_MOST}""",
        [session_id, through_turn],
    )
    return rows[::-1]


async def steps(db: Query, kind: type[T], session_id: str, through_turn: int) -> list[T]:
    rows = await db.records(
        kind,
        f"""SELECT c.id, c.turn_id, c.name, c.arguments, c.ok, left(coalesce(c.output, ''), 4000) AS output,
                   c.details -> 'exit_code' AS exit_code
            FROM tool_calls c JOIN turns t ON t.id = c.turn_id
            WHERE t.session_id = %s AND t.number <= %s AND c.ok IS NOT NULL
            ORDER BY t.number DESC, c.step DESC, c.position DESC LIMIT {_MOST}""",
        [session_id, through_turn],
    )
    return rows[::-1]


async def read_the_web(db: Query, session_id: str) -> bool:
    """Whether the session, one that it came from or one of their sub-agents has outside text in its context."""
    return await db.any(
        r"""WITH RECURSIVE lineage AS (
                SELECT root_id AS id FROM sessions WHERE id = %s
                UNION SELECT s.id FROM sessions s JOIN lineage ON s.parent_id = lineage.id)
            SELECT 1 AS found FROM tool_calls WHERE session_id IN (SELECT id FROM lineage) AND (details ? 'untrusted'
                OR arguments ->> 'command' ~ '\m(curl|wget|lynx|w3m)\M(?!.*//(localhost|127\.0\.0\.1)[:/ ])')
            LIMIT 1""",
        [session_id],
    )


async def in_context(db: Query, session_id: str, after: int, text: str) -> bool:
    """Whether the model can still see a note with this text."""
    sql = "SELECT 1 AS found FROM messages WHERE session_id = %s AND id > %s AND NOT hidden AND strpos(note, %s) > 0"
    return await db.any(f"{sql} LIMIT 1", [session_id, after, text])


async def turn_with_key(db: Query, owner: str, key: str) -> str | None:
    turn_id: str | None = await db.value("SELECT id FROM turns WHERE owner = %s AND key = %s", [owner, key])
    return turn_id
