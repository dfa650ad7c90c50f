"""Deciding what a turn waits for."""

from perdure.schemas.approvals import Approval, ApprovalRule, Decision
from perdure.service.parameters import Caller
from perdure.service.routing import new_router
from perdure.sessions import control
from perdure.store import approval_rules, approvals

router = new_router("approvals")


@router.get("/approvals")
async def pending(caller: Caller) -> list[Approval]:
    """The approvals and questions that wait."""
    return await approvals.pending(caller.db, caller.owner)


@router.post("/approvals/{approval}")
async def decide(caller: Caller, approval: str, body: Decision) -> Approval:
    """Approve, deny or answer. `approval` may also be the id of a turn that waits for one thing."""
    return await control.decide(caller.db, caller.owner, approval, body)


@router.get("/approval-rules")
async def rules(caller: Caller) -> list[ApprovalRule]:
    """What the owner has allowed for good."""
    return await approval_rules.of_owner(caller.db, caller.owner)


@router.delete("/approval-rules/{rule}")
async def remove_rule(caller: Caller, rule: str) -> ApprovalRule:
    """From now on, what it allowed is asked again."""
    return await approval_rules.remove(caller.db, caller.owner, rule)
