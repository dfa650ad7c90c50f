"""Tests of skills, their cases, and what they need to know of past turns."""

from datetime import datetime
from typing import Any, Literal

from perdure.core.errors import NotFoundError
from perdure.schemas.base import Schema
from perdure.schemas.replays import FilesFrom, Replay, ReplayJudge
from perdure.schemas.turns import TurnStatus
from perdure.store.database import Query, Transaction

Side = Literal["with_version", "without_version"]
SIDES: tuple[Side, ...] = ("with_version", "without_version")

_TESTS = "SELECT t.*, s.name FROM skill_tests t JOIN skills s ON s.id = t.skill_id"


class SkillTestRecord(Schema):
    id: str
    owner: str
    skill_id: int
    name: str  # the skill's
    version: int
    baseline: int | None
    absorbed: list[int]
    budget: float | None
    host: str
    run_id: str | None
    settled: bool
    stopping: bool
    error: str | None
    created_at: datetime
    finished_at: datetime | None

    @property
    def skill_ids(self) -> list[int]:
        return [self.skill_id, *self.absorbed]


class StoredReplay(Replay):
    same_commands: bool = False  # it did what the past turn did, whatever came of it


class Case(Schema):
    id: int
    test_id: str
    turn_id: str
    request: str
    judge: ReplayJudge | None
    skipped: str
    tree: str
    files_from: FilesFrom | None
    with_version: StoredReplay | None
    without_version: StoredReplay | None

    @property
    def next_side(self) -> Side | None:
        if self.skipped:
            return None
        return next((side for side in SIDES if getattr(self, side) is None), None)


class PastTurn(Schema):
    """One that used a skill."""

    id: str
    status: TurnStatus
    host: str
    is_rewound: bool
    had_checkpoints: bool
    was_spoken_to: bool  # the user sent a further message or answered a question


def topic(test_id: str) -> str:
    """Told of each result, and of the end."""
    return f"skill-test:{test_id}"


def session_id(case: Case, side: Side) -> str:
    """Of the replay, for as long as it runs."""
    return f"{case.test_id}-{case.id}-{side.removesuffix('_version')}"


async def add(tx: Transaction, **columns: Any) -> None:
    await tx.insert("skill_tests", columns)


async def get(db: Query, test_id: str, owner: str | None = None) -> SkillTestRecord:
    sql = f"{_TESTS} WHERE t.id = %s AND t.owner = coalesce(%s, t.owner)"
    test = await db.find(SkillTestRecord, sql, [test_id, owner])
    if not test:
        raise NotFoundError(f"No test {test_id!r}. `perdure skills test NAME` starts one.")
    return test


async def lock(tx: Transaction, test_id: str, owner: str) -> SkillTestRecord:
    await tx.execute("SELECT FROM skill_tests WHERE id = %s AND owner = %s FOR NO KEY UPDATE", [test_id, owner])
    return await get(tx, test_id, owner)


async def change(db: Query, test_id: str, **columns: Any) -> None:
    await db.update("skill_tests", test_id, columns)


async def finish(tx: Transaction, test_id: str, error: str | None = None) -> None:
    sql = "UPDATE skill_tests SET finished_at = now(), error = %s WHERE id = %s AND finished_at IS NULL"
    await tx.execute(sql, [error and tx.redact(error), test_id])
    await tx.notify(topic(test_id))


async def of_run(db: Query, run_id: str) -> list[SkillTestRecord]:
    return await db.records(SkillTestRecord, f"{_TESTS} WHERE run_id = %s ORDER BY t.created_at", [run_id])


async def by_curator(db: Query, skill_id: int, version: int) -> list[SkillTestRecord]:
    sql = f"{_TESTS} WHERE skill_id = %s AND t.version = %s AND run_id IS NOT NULL ORDER BY t.created_at"
    return await db.records(SkillTestRecord, sql, [skill_id, version])


async def add_case(tx: Transaction, test_id: str, turn_id: str, judge: ReplayJudge | None, skipped: str) -> None:
    await tx.insert("skill_test_cases", {"test_id": test_id, "turn_id": turn_id, "judge": judge, "skipped": skipped})


async def cases(db: Query, test_id: str) -> list[Case]:
    sql = """SELECT c.*, coalesce(left(t.text, 200), '') AS request FROM skill_test_cases c
             LEFT JOIN turns t ON t.id = c.turn_id WHERE test_id = %s ORDER BY c.id"""
    return await db.records(Case, sql, [test_id])


async def change_case(db: Query, case: Case, **columns: Any) -> None:
    await db.update("skill_test_cases", case.id, columns)
    await db.notify(topic(case.test_id))


async def running_turn(db: Query, test_id: str) -> str | None:
    """The replay that has yet to be judged. A test has one at a time."""
    turn_id: str | None = await db.value("SELECT id FROM turns WHERE fanout = %s", [test_id])
    return turn_id


async def past_turns(db: Query, skill_ids: list[int], most: int) -> list[PastTurn]:
    """The latest first."""
    return await db.records(
        PastTurn,
        """SELECT t.id, t.status, s.host,
                  NOT EXISTS (SELECT FROM messages m WHERE m.turn_id = t.id AND NOT m.hidden) AS is_rewound,
                  coalesce((t.settings #>> '{checkpoints,enabled}')::boolean, false) AS had_checkpoints,
                  EXISTS (SELECT FROM turns o WHERE o.session_id = s.id AND o.merged_into = t.id)
                      OR EXISTS (SELECT FROM approvals a
                                 WHERE a.turn_id = t.id AND a.kind = 'question' AND a.state = 'approved')
                      AS was_spoken_to
           FROM turns t JOIN sessions s ON s.id = t.session_id
           WHERE t.finished_at IS NOT NULL AND t.id IN (SELECT turn_id FROM skill_uses WHERE skill_id = ANY(%s))
           ORDER BY t.created_at DESC LIMIT %s""",
        [skill_ids, most],
    )


async def was_used_since(db: Query, skill_ids: list[int], moment: datetime) -> bool:
    sql = "SELECT id FROM skill_uses WHERE skill_id = ANY(%s) AND created_at > %s LIMIT 1"
    return await db.any(sql, [skill_ids, moment])


async def copy_transcript(
    tx: Transaction, source_id: str, target_id: str, after: int, before: int, skill_ids: list[int], stand_in: str
) -> None:
    """Copy the messages between two ids, less what the earlier turns were shown of these skills."""
    columns = "owner, step, position, role, name, images, tool_calls, tool_call_id, extra, provider, created_at"
    await tx.execute(
        f"""INSERT INTO messages (session_id, content, note, {columns})
            SELECT %(target)s,
                   CASE WHEN used.it AND role = 'tool'
                        AND EXISTS (SELECT FROM tool_calls c WHERE c.turn_id = m.turn_id AND c.step = m.step
                                    AND c.wire_id = m.tool_call_id AND c.name = 'skill_view')
                        THEN %(stand_in)s ELSE content END,
                   CASE WHEN used.it AND (content <> '' OR role = 'tool') THEN '' ELSE note END, {columns}
            FROM messages m, LATERAL (SELECT EXISTS (
                SELECT FROM skill_uses u WHERE u.turn_id = m.turn_id AND u.skill_id = ANY(%(skills)s)) AS it) used
            WHERE session_id = %(source)s AND id > %(after)s AND id < %(before)s AND NOT hidden ORDER BY id""",
        {
            "source": source_id,
            "target": target_id,
            "after": after,
            "before": before,
            "skills": skill_ids,
            "stand_in": stand_in,
        },
    )
