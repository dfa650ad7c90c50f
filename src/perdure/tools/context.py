"""What a tool is handed: its turn, its sandbox, the ledger and the way to ask the user."""

from dataclasses import dataclass, field
from typing import Any

from perdure import sandboxes
from perdure.backends.files import Files
from perdure.backends.runner import Runner
from perdure.checkpoints import recording
from perdure.core.ids import token
from perdure.runtime.process import Runtime
from perdure.schemas.approvals import ApprovalKind
from perdure.schemas.turns import TurnRef
from perdure.store import approval_rules, approvals, calls, turns
from perdure.store.approvals import ApprovalRecord
from perdure.store.calls import ToolCall
from perdure.store.sessions import SessionRecord
from perdure.store.turn_records import TurnRecord
from perdure.tools import risk
from perdure.tools.tool import Suspended, ToolError
from perdure.workflows.contract import CallOutcome

_WEEK_SECONDS = 7 * 86400


@dataclass
class ToolContext:
    runtime: Runtime
    ref: TurnRef
    turn: TurnRecord
    session: SessionRecord
    call: ToolCall
    notices: list[str] = field(default_factory=list)  # told to the model along with the result
    _runner: Runner | None = None

    @property
    def in_script(self) -> bool:
        """Whether the result goes to a script, which takes it as data, and not to the model."""
        return self.call.parent_id is not None

    async def runner(self) -> Runner:
        """The session's shell, with its sandbox started."""
        if not self._runner:
            self._runner = await sandboxes.open_runner(self.runtime, self.turn, self.session, self.notices)
        return self._runner

    async def files(self) -> Files:
        return Files(await self.runner())

    async def before_change(self) -> bool:
        """Call before anything that may change the workspace. Returns whether a rewind can take that back."""
        return await recording.before_change(self.runtime, self.turn, await self.runner())

    async def remember(self, name: str, value: Any) -> Any:
        """Fix a value in the call's ledger. Every retry gets the first one back."""
        async with turns.hold(self.runtime.db, self.ref) as (tx, _):
            return await calls.note(tx, self.call.id, name, value)

    async def begin_once(self) -> None:
        """Call just before an effect that cannot be repeated or attached to."""
        attempt = token(12)
        if await self.remember("started", attempt) != attempt:
            raise ToolError(
                "This call was interrupted after it had started, so its outcome is unknown. It was not repeated. "
                "Check whether it took effect before you try again."
            )

    async def require_approval(self, subject: str, reason: str) -> None:
        """Return only if the action may go ahead. `subject` is shown to the user and matched against the allowlist."""
        policy = self.turn.profile.risky
        if policy == "allow" or risk.allowlisted(subject, self.turn.settings.approvals.allow):
            return
        if await approval_rules.cover(
            self.runtime.db, self.turn.owner, self.turn.backend, self.session.directory, subject
        ):
            return
        if policy == "deny":
            raise ToolError(f"Denied: this {reason}, and nobody can approve it in this run.")
        asked = await self._ask("approval", subject, reason, [])
        if asked.state == "expired":
            raise ToolError(f"Denied: this {reason}, and nobody approved it in time. Nothing was done.")
        if asked.state != "approved":
            raise ToolError(f"Denied by the user. Nothing was done. {asked.answer}".strip())

    async def ask(self, question: str, choices: list[str]) -> str | None:
        """The user's answer, or None if there was none."""
        asked = await self._ask("question", question, "", choices)
        return asked.answer if asked.state == "approved" else None

    async def _ask(self, kind: ApprovalKind, subject: str, reason: str, choices: list[str]) -> ApprovalRecord:
        # A workflow runs while its user is away, and loses nothing by waiting.
        seconds = None if self.turn.kind == "workflow" else self.turn.settings.approvals.timeout
        async with turns.hold(self.runtime.db, self.ref) as (tx, _):
            asked = await approvals.ask(tx, self.turn, self.call.id, kind, subject, reason, choices, seconds)
        if asked.state == "pending":
            left = _WEEK_SECONDS if asked.seconds_left is None else asked.seconds_left
            raise Suspended(CallOutcome("wait", seconds=left, waits_for="answer" if kind == "question" else "approval"))
        return asked
