"""Checkers' verdicts, and the figures that go with a trajectory."""

from perdure.schemas.batches import Reward, ToolCounts
from perdure.store.database import Query


async def record(db: Query, turn_id: str, owner: str, reward: float, output: str) -> None:
    await db.insert("rewards", {"turn_id": turn_id, "owner": owner, "reward": reward, "output": output}, "DO NOTHING")


async def of_turn(db: Query, turn_id: str) -> Reward | None:
    return await db.find(Reward, "SELECT reward, output FROM rewards WHERE turn_id = %s", [turn_id])


async def tool_statistics(db: Query, session_id: str) -> dict[str, ToolCounts]:
    rows = await db.all(
        """SELECT name, count(*) AS count, count(*) FILTER (WHERE ok) AS success,
                  count(*) FILTER (WHERE NOT ok) AS failure
           FROM tool_calls WHERE session_id = %s GROUP BY name""",
        [session_id],
    )
    return {row["name"]: ToolCounts.model_validate(row) for row in rows}
