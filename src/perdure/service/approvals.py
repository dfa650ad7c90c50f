"""Deciding what a turn waits for."""

from typing import Any

from pydantic import BaseModel, Field

from perdure.service.routing import Caller, route
from perdure.store import approvals


class Decision(BaseModel):
    approve: bool
    answer: str = Field("", max_length=100_000, description="The answer to a question, or the reason for a denial.")


@route("GET", "/v1/approvals")
async def pending(caller: Caller) -> list[dict[str, Any]]:
    """The approvals and questions that wait."""
    return [approvals.public(row) for row in await approvals.pending(caller.db, caller.owner)]


@route("POST", "/v1/approvals/{approval}")
async def decide(caller: Caller, approval: str, body: Decision) -> dict[str, Any]:
    """Approve, deny or answer. `approval` may also be the id of a turn that waits for one thing."""
    waiting = [row["id"] for row in await approvals.pending(caller.db, caller.owner) if row["turn_id"] == approval]
    state = "approved" if body.approve else "denied"
    answer = caller.runtime.secrets.redact(body.answer)
    async with caller.db.transaction() as tx:
        chosen = waiting[0] if len(waiting) == 1 else approval
        return approvals.public(await approvals.decide(tx, caller.owner, chosen, state, answer))
