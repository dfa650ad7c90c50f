"""A script's journal. A call is queued, runs, is settled with a result, and has that handed to the script."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Literal

from perdure.schemas.base import Schema
from perdure.schemas.turns import TurnStatus
from perdure.schemas.workflows import CallStatus, Function, WorkflowCall
from perdure.store.database import Query, Transaction, jsonb

Raises = Literal["RuntimeError", "TimeoutError"]

_STATUS = """CASE WHEN c.state IN ('queued', 'running') THEN c.state WHEN c.state = 'dropped' THEN 'cancelled'
    WHEN c.failed OR c.raises IS NOT NULL THEN 'failed' ELSE 'completed' END"""
_SHOWN = f"""SELECT c.number, c.function, c.summary, c.line, {_STATUS} AS status, c.reused, c.subject, c.due_at,
        left(c.value, 200) AS outcome,
        (SELECT min(a.id) FROM approvals a WHERE c.state = 'running' AND a.state = 'pending'
         AND c.subject IN (a.call_id, a.turn_id)) AS approval
    FROM script_calls c"""


@dataclass(frozen=True)
class Outcome:
    value: str  # JSON: the result, or the message of the error
    raises: Raises | None = None
    failed: bool = False


@dataclass(frozen=True)
class Entry:
    """A result, as a script is handed it."""

    key: str
    value: str
    raises: Raises | None
    failed: bool
    clock: datetime
    position: int = 0
    reused: bool = False


@dataclass(frozen=True)
class NewCall:
    key: str
    function: Function
    arguments: str
    summary: str
    line: int
    seconds: float | None  # until it is due


class OpenCall(Schema):
    number: int
    function: Function
    arguments: str
    summary: str
    subject: str | None
    is_due: bool


class EndedAgent(OpenCall):
    status: TurnStatus | None  # None if its session was removed
    reply: str | None
    error: str | None


class EndedTool(OpenCall):
    ok: bool
    output: str
    exit_code: int | None


class Work(Schema):
    """A sub-agent or a tool call that is under way."""

    function: Function
    subject: str
    summary: str
    session: str | None
    tool: str | None


class Standing(Schema):
    has_results: bool
    running: list[Function]
    has_queue: bool
    seconds_to_next: float | None


_OPEN = "c.number, c.function, c.arguments, c.summary, c.subject, coalesce(c.due_at <= now(), false) AS is_due"


async def add(tx: Transaction, script: str, after: int, calls: Sequence[NewCall]) -> None:
    rows = [asdict(call) | {"number": number} for number, call in enumerate(calls, after + 1)]
    await tx.execute(
        """INSERT INTO script_calls (script, number, key, function, arguments, summary, line, due_at, state)
           SELECT %s, number, key, function, arguments, summary, line, now() + make_interval(secs => seconds),
                  CASE function WHEN 'sleep' THEN 'running' ELSE 'queued' END
           FROM jsonb_to_recordset(%s) AS made (
               number int, key text, function text, arguments text, summary text, line int, seconds float)""",
        [script, jsonb(rows)],
    )


async def mark_handed(tx: Transaction, script: str, after: int, entries: Sequence[Entry]) -> None:
    rows = [
        {"key": entry.key, "position": position, "clock": entry.clock.isoformat(), "reused": entry.reused}
        | ({"value": entry.value, "raises": entry.raises, "failed": entry.failed} if entry.reused else {})
        for position, entry in enumerate(entries, after + 1)
    ]
    await tx.execute(
        """UPDATE script_calls c SET state = 'handed', position = h.position, clock = h.clock, reused = h.reused,
               value = coalesce(h.value, c.value), raises = coalesce(h.raises, c.raises),
               failed = coalesce(h.failed, c.failed)
           FROM jsonb_to_recordset(%s) AS h (
               key text, position int, clock timestamptz, reused bool, value text, raises text, failed bool)
           WHERE c.script = %s AND c.key = h.key""",
        [jsonb(rows), script],
    )


async def mark_failed(tx: Transaction, script: str, key: str) -> None:
    await tx.execute("UPDATE script_calls SET failed = true WHERE script = %s AND key = %s", [script, key])


async def journal(db: Query, script: str) -> list[Entry]:
    sql = """SELECT key, value, raises, failed, clock FROM script_calls
             WHERE script = %s AND state = 'handed' ORDER BY position"""
    return await db.records(Entry, sql, [script])


async def to_hand(db: Query, script: str) -> list[Entry]:
    sql = """SELECT key, value, raises, failed, now() AS clock FROM script_calls
             WHERE script = %s AND state = 'settled' ORDER BY due_at NULLS FIRST, number"""
    return await db.records(Entry, sql, [script])


async def of_earlier_attempts(db: Query, workflow: str, script: str) -> list[Entry]:
    """The results that this attempt has not asked for yet, the oldest attempt first."""
    return await db.records(
        Entry,
        """SELECT c.key, c.value, c.raises, c.failed, coalesce(c.clock, t.finished_at) AS clock, true AS reused,
                  coalesce(c.position, s.handed + c.number) AS position
           FROM scripts s JOIN turns t ON t.id = s.id JOIN script_calls c ON c.script = s.id
           WHERE s.workflow = %(workflow)s AND s.id <> %(script)s AND c.state IN ('settled', 'handed')
               AND NOT EXISTS (SELECT FROM script_calls own WHERE own.script = %(script)s AND own.key = c.key)
           ORDER BY t.number""",
        {"workflow": workflow, "script": script},
    )


async def queued(db: Query, script: str, function: Function, window: int) -> list[OpenCall]:
    """As many as may begin, if `window` of them may run at a time."""
    return await db.records(
        OpenCall,
        f"""SELECT {_OPEN} FROM script_calls c
            WHERE script = %(script)s AND state = 'queued' AND function = %(function)s
            ORDER BY number LIMIT greatest(0, %(window)s - (
                SELECT count(*) FROM script_calls
                WHERE script = %(script)s AND state = 'running' AND function = %(function)s))""",
        {"script": script, "function": function, "window": window},
    )


async def queued_functions(db: Query, script: str, functions: Sequence[Function]) -> list[Function]:
    sql = """SELECT wanted FROM unnest(%s::text[]) wanted
             WHERE EXISTS (SELECT FROM script_calls WHERE script = %s AND state = 'queued' AND function = wanted)"""
    return await db.values(sql, [[*functions], script])


async def begin(tx: Transaction, script: str, number: int, subject: str = "") -> bool:
    """Returns False if it has begun already."""
    return await tx.any(
        """UPDATE script_calls SET state = 'running', subject = nullif(%s, ''), nudged = function = 'wait_for'
           WHERE script = %s AND number = %s AND state = 'queued' RETURNING number""",
        [subject, script, number],
    )


async def set_subject(tx: Transaction, script: str, number: int, subject: str) -> None:
    sql = "UPDATE script_calls SET subject = %s WHERE script = %s AND number = %s"
    await tx.execute(sql, [subject, script, number])


async def settle(tx: Transaction, script: str, number: int, outcome: Outcome) -> None:
    await tx.execute(
        """UPDATE script_calls SET state = 'settled', value = %(value)s, raises = %(raises)s, failed = %(failed)s
           WHERE script = %(script)s AND number = %(number)s AND state IN ('queued', 'running', 'dropped')""",
        asdict(outcome) | {"script": script, "number": number},
    )


async def settle_sleeps(tx: Transaction, script: str) -> None:
    sql = """UPDATE script_calls SET state = 'settled', value = 'null'
             WHERE script = %s AND state = 'running' AND function = 'sleep' AND due_at <= now()"""
    await tx.execute(sql, [script])


async def ended_agents(db: Query, script: str) -> list[EndedAgent]:
    sql = f"""SELECT {_OPEN}, t.status, t.reply, t.error FROM script_calls c LEFT JOIN turns t ON t.id = c.subject
              WHERE c.script = %s AND c.state IN ('running', 'dropped') AND c.function = 'agent'
              AND c.subject IS NOT NULL AND (t.id IS NULL OR t.finished_at IS NOT NULL)"""
    return await db.records(EndedAgent, sql, [script])


async def ended_tools(db: Query, script: str) -> list[EndedTool]:
    sql = f"""SELECT {_OPEN}, t.ok, coalesce(t.output, '') AS output,
                  CASE WHEN t.name = 'terminal' THEN (t.details ->> 'exit_code')::int END AS exit_code
              FROM script_calls c JOIN tool_calls t ON t.id = c.subject
              WHERE c.script = %s AND c.state IN ('running', 'dropped') AND c.function = 'tool' AND t.ok IS NOT NULL"""
    return await db.records(EndedTool, sql, [script])


async def decided_questions(db: Query, script: str) -> list[OpenCall]:
    sql = f"""SELECT {_OPEN} FROM script_calls c JOIN approvals a ON a.call_id = c.subject
              WHERE c.script = %s AND c.state = 'running' AND c.function = 'ask'
              AND (a.state <> 'pending' OR a.expires_at <= now())"""
    return await db.records(OpenCall, sql, [script])


async def stirred_waits(tx: Transaction, script: str) -> list[OpenCall]:
    """The waits whose event may have come, or whose time is up. They count as looked at."""
    sql = f"""UPDATE script_calls c SET nudged = false
              WHERE script = %s AND state = 'running' AND function = 'wait_for' AND (nudged OR due_at <= now())
              RETURNING {_OPEN}"""
    return sorted(await tx.records(OpenCall, sql, [script]), key=lambda call: call.number)


async def notified_in_last_hour(db: Query, script: str) -> int:
    sql = """SELECT count(*) FROM script_calls WHERE script = %s AND function = 'notify'
             AND created_at > now() - interval '1 hour' AND value = 'null' AND NOT reused"""
    return int(await db.value(sql, [script]))


async def work_under_way(db: Query, script: str) -> list[Work]:
    return await db.records(
        Work,
        """SELECT c.function, c.subject, c.summary, (SELECT session_id FROM turns WHERE id = c.subject) AS session,
                  (SELECT name FROM tool_calls WHERE id = c.subject) AS tool
           FROM script_calls c WHERE script = %s AND state = 'running' AND function IN ('agent', 'tool')
           ORDER BY number""",
        [script],
    )


async def standing(db: Query, script: str) -> Standing:
    return await db.record(
        Standing,
        """SELECT EXISTS (SELECT FROM script_calls WHERE script = %(script)s AND state = 'settled') AS has_results,
                  EXISTS (SELECT FROM script_calls WHERE script = %(script)s AND state = 'queued'
                          AND function IN ('agent', 'tool')) AS has_queue,
                  ARRAY(SELECT DISTINCT function FROM script_calls
                        WHERE script = %(script)s AND state = 'running') AS running,
                  (SELECT extract(epoch FROM min(due_at) - now())::float FROM script_calls
                   WHERE script = %(script)s AND state = 'running') AS seconds_to_next""",
        {"script": script},
    )


async def drop(tx: Transaction, script: str, functions: Sequence[Function], states: Sequence[str]) -> None:
    sql = "UPDATE script_calls SET state = 'dropped' WHERE script = %s AND state = ANY(%s) AND function = ANY(%s)"
    await tx.execute(sql, [script, [*states], [*functions]])


async def counts(db: Query, script: str) -> dict[CallStatus, int]:
    sql = f"SELECT {_STATUS} AS status, count(*) FROM script_calls c WHERE script = %s GROUP BY 1 ORDER BY 1"
    return {row["status"]: row["count"] for row in await db.all(sql, [script])}


async def under_way(db: Query, script: str, limit: int) -> list[WorkflowCall]:
    sql = f"{_SHOWN} WHERE script = %s AND state = 'running' ORDER BY approval NULLS LAST, number LIMIT %s"
    return await db.records(WorkflowCall, sql, [script, limit])


async def latest(db: Query, script: str, limit: int) -> list[WorkflowCall]:
    """Of those that have begun."""
    sql = f"{_SHOWN} WHERE script = %s AND state <> 'queued' ORDER BY number DESC LIMIT %s"
    return (await db.records(WorkflowCall, sql, [script, limit]))[::-1]
