"""What runs or waits: turns, background commands and workflows."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from perdure.schemas.base import Schema
from perdure.schemas.sessions import SessionKind
from perdure.schemas.turns import TurnStatus, WaitsFor

_WAITS: dict[WaitsFor, str] = {
    "approval": "your approval",
    "answer": "your answer",
    "budget": "more money",
    "event": "an event",
    "timer": "a timer",
    "sub-agents": "sub-agents",
    "provider": "the provider",
    "sandbox": "the sandbox",
    "room": "room on a worker",
    "turn": "an earlier turn",
    "model": "the model",
    "tool": "a tool",
}


class Process(Schema):
    kind: Literal["turn", "command", "workflow"]
    id: str
    session: str
    status: TurnStatus
    title: str
    role: SessionKind = Field(description="The kind of its turn.")
    turn: str = Field(description="The turn itself, a workflow's latest attempt, or the turn that started a command.")
    parent: str | None = Field(None, description="The turn whose sub-agent it is.")
    created_at: datetime
    age: float = Field(description="In seconds, up to its end.")
    cost: float | None = Field(None, description="In dollars, with its sub-agents.")
    waits_for: WaitsFor | None = None
    detail: str = Field("", description="The command, question, event or call that it waits for.")
    approval: str | None = None
    until: datetime | None = Field(None, description="When its timer runs out.")

    @property
    def wait(self) -> str:
        """What it waits for, to follow the words "waits for"."""
        if not self.waits_for:
            return ""
        if self.until and self.waits_for == "timer":
            return f"a timer, until {self.until.astimezone():%Y-%m-%d %H:%M}"
        return ": ".join(filter(None, [_WAITS[self.waits_for], self.detail]))


class SubAgent(Schema):
    turn: str
    session: str
    status: TurnStatus
    goal: str
    outcome: str = Field(description="The start of its answer or its error.")
    steps: int
    cost: float | None = Field(description="In dollars, with its own sub-agents.")
    agents: int = Field(description="How many sub-agents it has itself.")


class SubAgents(Schema):
    """One page of a turn's sub-agents."""

    counts: dict[TurnStatus, int]
    agents: list[SubAgent]
