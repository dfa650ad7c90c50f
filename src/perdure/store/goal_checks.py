"""What a turn with a goal has done between its checks."""

from dataclasses import dataclass

from pydantic import BaseModel

from perdure.schemas.base import Schema
from perdure.store.database import Query


class Streaks(BaseModel):
    """Checks in a row whose outcome did not change."""

    unchanged: int = 0
    idle: int = 0  # those of them before which the model tried nothing new


class LastCheck(Schema):
    step: int = 0
    output: str = ""
    streaks: Streaks = Streaks()


@dataclass(frozen=True)
class Evidence:
    tool: str
    arguments: str
    result: str


async def last(db: Query, turn_id: str, name: str) -> LastCheck:
    sql = """SELECT step, output, details AS streaks FROM tool_calls
             WHERE turn_id = %s AND name = %s AND parent_id IS NOT NULL AND ok IS NOT NULL ORDER BY step DESC LIMIT 1"""
    return await db.find(LastCheck, sql, [turn_id, name]) or LastCheck()


async def any_new_call(db: Query, turn_id: str, after_step: int) -> bool:
    """Whether the model has since made a call that it had not made before."""
    return await db.any(
        """SELECT 1 FROM tool_calls WHERE turn_id = %s AND parent_id IS NULL AND step > 0
           GROUP BY name, md5(arguments::text) HAVING min(step) > %s LIMIT 1""",
        [turn_id, after_step],
    )


async def evidence(db: Query, session_id: str, limit: int) -> list[Evidence]:
    """The session's latest calls, with the ends of their results."""
    found = await db.records(
        Evidence,
        """SELECT name AS tool, left(arguments::text, 1500) AS arguments, right(coalesce(output, ''), 1500) AS result
           FROM tool_calls WHERE session_id = %s AND parent_id IS NULL AND step > 0
           ORDER BY created_at DESC, position DESC LIMIT %s""",
        [session_id, limit],
    )
    return found[::-1]
