"""What was said and done in a session, read as evidence."""

from dataclasses import dataclass
from typing import TypeVar

from perdure.core import quoting
from perdure.store.database import Query

T = TypeVar("T")
_MOST = 300
_MOST_OUTSIDE_BYTES = 4_000_000


def own_words(column: str) -> str:
    """In SQL, the start of a user's message without what it quotes."""
    return f"regexp_replace(left({column}, 20000), '\\n*{quoting.BEGINNING}.*', '')"


@dataclass(frozen=True)
class CallText:
    id: str
    turn_id: str
    is_outside: bool
    arguments: str
    output: str
    is_whole: bool  # past a limit on all of them together, the output is left out


async def user_messages(db: Query, kind: type[T], session_id: str, through_turn: int) -> list[T]:
    """The user's own messages, oldest first. Those that Perdure or another agent wrote are not among them."""
    rows = await db.records(
        kind,
        f"""SELECT m.id, m.session_id, t.id AS turn_id, {own_words("m.content")} AS text FROM messages m
            JOIN turns t ON t.id = m.turn_id
            WHERE m.session_id = %s AND m.role = 'user' AND NOT m.hidden AND m.content <> '' AND t.number <= %s
                AND t.kind = 'chat' AND t.source <> 'background' ORDER BY m.id DESC LIMIT {_MOST}""",
        [session_id, through_turn],
    )
    return rows[::-1]


async def steps(db: Query, kind: type[T], session_id: str, through_turn: int) -> list[T]:
    rows = await db.records(
        kind,
        f"""SELECT c.id, c.turn_id, c.name, c.arguments, c.ok,
                   left(coalesce(c.output, ''), CASE c.name WHEN 'read_file' THEN 12000 ELSE 4000 END) AS output,
                   c.details -> 'exit_code' AS exit_code
            FROM tool_calls c JOIN turns t ON t.id = c.turn_id
            WHERE t.session_id = %s AND t.number <= %s AND c.ok IS NOT NULL
            ORDER BY t.number DESC, c.step DESC, c.position DESC LIMIT {_MOST}""",
        [session_id, through_turn],
    )
    return rows[::-1]


async def calls_if_any_outside(db: Query, session_id: str) -> list[CallText]:
    """The calls of the session, those it came from and their sub-agents, from the first that read outside text.

    What a message quotes or brings as a file counts as such a call.
    """
    return await db.records(
        CallText,
        rf"""WITH RECURSIVE lineage AS (
                 SELECT root_id AS id FROM sessions WHERE id = %(session)s
                 UNION SELECT s.id FROM sessions s JOIN lineage ON s.parent_id = lineage.id WHERE s.kind <> 'review'),
             calls AS (
                 SELECT id, created_at, details ? 'untrusted' OR coalesce(arguments ->> 'command', '')
                     ~ '\m(curl|wget|lynx|w3m)\M(?!.*//(localhost|127\.0\.0\.1)[:/ ])' AS is_outside
                 FROM tool_calls WHERE session_id IN (SELECT id FROM lineage) AND name <> ALL(%(bookkeeping)s)),
             quotes AS (
                 SELECT 'quoted:' || id AS id, created_at, turn_id, substring(content FROM %(quoted)s || '.*') AS text
                 FROM messages WHERE session_id IN (SELECT id FROM lineage) AND role = 'user' AND content ~ %(quoted)s),
             texts AS (
                 SELECT calls.*, c.turn_id, left(c.arguments::text, 2000) AS arguments, coalesce(c.output, '') AS output
                 FROM calls JOIN tool_calls c USING (id)
                 WHERE c.created_at >= least((SELECT min(created_at) FROM calls WHERE is_outside),
                                             (SELECT min(created_at) FROM quotes))
                 UNION ALL SELECT id, created_at, true, coalesce(turn_id, ''), left(text, 2000), text FROM quotes),
             sized AS (
                 SELECT *, sum(octet_length(output)) OVER (ORDER BY is_outside DESC, created_at, id)
                     <= {_MOST_OUTSIDE_BYTES} AS is_whole
                 FROM texts)
             SELECT id, turn_id, is_outside, arguments, is_whole, CASE WHEN is_whole THEN output ELSE '' END AS output
             FROM sized ORDER BY created_at, id""",
        {
            "session": session_id,
            "bookkeeping": ["memory", "skill_manage", "skill_view", "skills_list"],
            "quoted": quoting.BEGINNING,
        },
    )


async def in_context(db: Query, session_id: str, after: int, text: str) -> bool:
    """Whether the model can still see a note with this text."""
    sql = "SELECT 1 AS found FROM messages WHERE session_id = %s AND id > %s AND NOT hidden AND strpos(note, %s) > 0"
    return await db.any(f"{sql} LIMIT 1", [session_id, after, text])
