"""Gives one task to the agent. A trial is known by its key, so a repeated one returns the stored outcome."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass
from typing import Unpack

from perdure.client import SyncClient, Turn
from perdure.client.options import MessageOptions, ProfileOptions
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
    options: MessageOptions  # model and backend
    max_steps: int

    def attempt(self, key: str, task: Task, profile: ProfileOptions) -> Outcome:
        """The task in a fresh session and an empty folder."""
        directory = self.client.home.folder(f"workspaces/{self.owner}/{hashlib.sha256(key.encode()).hexdigest()[:8]}")
        profile = self._confined(task, profile | {"setup": task.setup})
        turn = self._answered(task.prompt, key=key, profile=profile, directory=str(directory))
        return self._judged(task, turn, profile)

    def correct(self, key: str, task: Task, failed: Outcome, profile: ProfileOptions) -> Outcome:
        profile = self._confined(task, profile)
        turn = self._answered(task.feedback, failed.session, key=key, profile=profile)
        return self._judged(task, turn, profile)

    def clear(self, outcome: Outcome) -> Outcome:
        """Remove a finished task's sandbox, which would otherwise be kept like any chat's."""
        with suppress(NotFoundError, ConflictError):
            self.client.sandboxes.remove(outcome.session, force=True)
        return outcome

    def ask(self, key: str, text: str) -> Turn:
        """The model alone, with no tools."""
        profile = ProfileOptions(tools=[], recall=False, learn=False)
        return self._answered(text, key=key, directory=None, profile=profile)

    def _answered(self, text: str, session: str | None = None, **options: Unpack[MessageOptions]) -> Turn:
        turn = self.client.submit(text, session=session, source="eval", **(self.options | options))
        budget = BudgetWatch(self.client, self.owner)
        while not (turn := self.client.wait(turn.turn, timeout=_LOOK_SECONDS)).ended:
            budget.look()
        return turn

    def _confined(self, task: Task, profile: ProfileOptions) -> ProfileOptions:
        """A profile for an unwatched turn that is checked, and reaches nobody."""
        defaults = ProfileOptions(
            attended=False, risky="deny", max_steps=self.max_steps, check=task.check, tools=task.tools
        )
        confined = defaults | profile
        confined["without"] = ["jobs", "messaging", "web", *profile.get("without", [])]
        return confined

    def _judged(self, task: Task, turn: Turn, profile: ProfileOptions) -> Outcome:
        steps = turn.usage["steps"]
        if turn.status != "completed" and not steps:
            raise PerdureError(
                f"The model was never reached, so this is no trial: {turn.error}. Mend that, then add --fresh."
            )
        verdict = self.client.batches.reward(turn.turn)
        success = verdict is not None and verdict.reward >= 1
        if profile.get("learn", True):
            self.client.skills.report_outcome(turn.turn, success)
            budget = BudgetWatch(self.client, self.owner)
            while self.client.learned.review(turn.turn, wait=_LOOK_SECONDS).status in _UNDER_WAY:
                budget.look()
        return Outcome(task.family, turn.session, turn.turn, success, steps, turn.usage["total_tokens"])
