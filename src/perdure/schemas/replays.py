"""Tests of a skill's version, which replay past turns with it and without it."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from perdure.core.money import Dollars
from perdure.schemas.base import Schema, StrictRequestBody

USUAL_TURNS = 5
MOST_TURNS = 50

ReplayJudge = Literal["check", "files", "output", "commands", "exit_codes"]
FilesFrom = Literal["own checkpoint", "nearest checkpoint", "workspace now"]
Verdict = Literal["better", "same", "worse", "unknown"]


class NewSkillTest(StrictRequestBody):
    version: int | None = Field(None, ge=1, description="By default one that waits for approval, or the current one.")
    against: int | None = Field(None, ge=0, description="By default the version before it. 0 is no skill.")
    turns: int = Field(USUAL_TURNS, ge=1, le=MOST_TURNS, description="How many past turns to replay, the latest first.")
    budget: Dollars | None = Field(None, description="By default learning.replay_budget, or else budget.turn.")


class Replay(Schema):
    """One run of a past turn."""

    success: bool
    why: str
    worked_around: bool = Field(description="Whether it succeeded although a command of the skill's failed.")
    steps: int
    tokens: int
    cost: float | None = Field(description="In dollars, or null if the model has no price.")


class ReplayedTurn(Schema):
    turn: str
    request: str = Field(description="Its start. Empty once the session is removed.")
    judge: ReplayJudge
    files_from: FilesFrom
    with_version: Replay
    without_version: Replay


class SkippedTurn(Schema):
    turn: str
    reason: str


class SideFigures(Schema):
    """Sums over the turns that both sides have run."""

    version: int | None = Field(description="Null for no skill.")
    turns: int
    successes: int
    worked_around: int
    steps: int
    tokens: int
    cost: float | None

    @property
    def label(self) -> str:
        return f"version {self.version}" if self.version else "no skill"

    @property
    def steps_in_words(self) -> str:
        return "1 step" if self.steps == 1 else f"{self.steps:,} steps"


class SkillTest(Schema):
    id: str
    skill: str
    status: Literal["running", "completed", "failed"]
    error: str | None
    verdict: Verdict = Field(description="Unknown if neither side succeeded in any turn.")
    with_version: SideFigures
    without_version: SideFigures
    replayed: list[ReplayedTurn]
    skipped: list[SkippedTurn]
    remaining: int = Field(description="Turns that are still to be replayed.")
    budget: float | None
    cost: float = Field(description="All that was spent, also on turns that were then skipped.")
    created_at: datetime
