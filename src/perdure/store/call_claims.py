"""Lets one of a step's calls, which may run side by side, take a thing for itself."""

from perdure.store import calls
from perdure.store.calls import ToolCall
from perdure.store.database import Transaction


async def take(tx: Transaction, call: ToolCall, name: str) -> bool:
    """False if another call of the step has taken it. The caller holds the turn's row."""
    sql = "SELECT 1 AS found FROM tool_calls WHERE turn_id = %s AND step = %s AND id <> %s AND notes ? %s LIMIT 1"
    if await tx.any(sql, [call.turn_id, call.step, call.id, name]):
        return False
    await calls.note(tx, call.id, name, True)
    return True
