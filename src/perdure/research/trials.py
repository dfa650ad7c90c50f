"""Gives one task to the agent. A trial is known by its key, so a repeated one returns the stored outcome."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from perdure.client import SyncClient, Turn, segment
from perdure.core.errors import ConflictError, NotFoundError, PerdureError
from perdure.research.budget import BudgetWatch
from perdure.research.tasks import Task

_LOOK_SECONDS = 5
_UNDER_WAY = ("queued", "running", "waiting")


@dataclass(frozen=True)
class Outcome:
    family: str
    session: str
    turn: str
    success: bool
    steps: int
    tokens: int


@dataclass(frozen=True)
class Bench:
    """An owner of its own, so that nothing reaches the user's memory, skills or history."""

    client: SyncClient
    owner: str
    options: dict[str, Any]  # model and backend
    max_steps: int

    def attempt(self, key: str, task: Task, profile: dict[str, Any]) -> Outcome:
        """The task in a fresh session and an empty folder."""
        directory = self.client.home.folder(f"workspaces/{self.owner}/{hashlib.sha256(key.encode()).hexdigest()[:8]}")
        return self._run(key, task, task.prompt, profile | {"setup": task.setup}, directory=str(directory))

    def correct(self, key: str, task: Task, failed: Outcome, profile: dict[str, Any]) -> Outcome:
        return self._run(key, task, task.feedback, profile, session=failed.session)

    def clear(self, outcome: Outcome) -> Outcome:
        """Remove a finished task's sandbox, which would otherwise be kept like any chat's."""
        with suppress(NotFoundError, ConflictError):
            self.client.request("DELETE", f"/v1/sandboxes/{segment(outcome.session)}", query={"force": True})
        return outcome

    def ask(self, key: str, text: str) -> Turn:
        """The model alone, with no tools."""
        profile = {"tools": [], "recall": False, "learn": False}
        return self._answered(text, key=key, directory=None, profile=profile)

    def _answered(self, text: str, **options: Any) -> Turn:
        turn = self.client.submit(text, source="eval", **self.options, **options)
        budget = BudgetWatch(self.client, self.owner)
        while not (turn := self.client.wait(turn.turn, timeout=_LOOK_SECONDS)).ended:
            budget.look()
        return turn

    def _run(self, key: str, task: Task, text: str, profile: dict[str, Any], **place: str) -> Outcome:
        rights = {
            "attended": False,
            "risky": "deny",
            "max_steps": self.max_steps,
            "check": task.check,
            "tools": task.tools,
        }
        rights["without"] = ["jobs", "messaging", "web", *profile.get("without", [])]
        whole = rights | {name: value for name, value in profile.items() if name != "without"}
        turn = self._answered(text, key=key, profile=whole, **place)
        if turn.status != "completed" and not turn.usage["steps"]:
            raise PerdureError(
                f"The model was never reached, so this is no trial: {turn.error}. Mend that, then add --fresh."
            )
        verdict = self.client.get(f"/v1/turns/{segment(turn.turn)}/reward")
        success = bool(verdict and verdict["reward"] >= 1)
        if whole.get("learn", True):
            self.client.request("POST", f"/v1/turns/{segment(turn.turn)}/outcome", {"ok": success}, repeatable=True)
            budget = BudgetWatch(self.client, self.owner)
            while self.client.get(f"/v1/turns/{segment(turn.turn)}/review", wait=_LOOK_SECONDS)["status"] in _UNDER_WAY:
                budget.look()
        return Outcome(task.family, turn.session, turn.turn, success, turn.usage["steps"], turn.usage["total_tokens"])
