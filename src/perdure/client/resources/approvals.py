"""What waits for the owner."""

from typing import Any

from perdure.client.connection import segment
from perdure.client.modes import Mode
from perdure.client.resources.base import Resource, operation
from perdure.schemas.approvals import Approval, ApprovalRule


class Approvals(Resource[Mode]):
    @operation
    async def __call__(self) -> list[dict[str, Any]]:
        """`list` as plain JSON."""
        return await self._get(list[dict[str, Any]], "/v1/approvals")

    @operation
    async def approve(self, approval: str, *, always: bool = False) -> Approval:
        """With `always`, a rule allows exactly this in the same workspace from now on."""
        return await self._decide(approval, True, "", always)

    @operation
    async def deny(self, approval: str, reason: str = "") -> Approval:
        return await self._decide(approval, False, reason)

    @operation
    async def answer(self, question: str, text: str) -> Approval:
        return await self._decide(question, True, text)

    @operation
    async def rules(self) -> list[ApprovalRule]:
        return await self._get(list[ApprovalRule], "/v1/approval-rules")

    @operation
    async def remove_rule(self, rule: str) -> ApprovalRule:
        return await self._send(ApprovalRule, "DELETE", f"/v1/approval-rules/{segment(rule)}")

    @operation
    async def list(self) -> list[Approval]:
        return await self._get(list[Approval], "/v1/approvals")

    async def _decide(self, approval: str, approve: bool, answer: str, always: bool = False) -> Approval:
        body = {"approve": approve, "answer": answer, "always": always}
        return await self._send(Approval, "POST", f"/v1/approvals/{segment(approval)}", body, repeatable=True)
