"""Workflows, the calls that their scripts make, and the events that they wait for."""

from collections.abc import Collection
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import Field
from typing_extensions import TypedDict

from perdure.core.money import Dollars
from perdure.schemas.base import Name, Schema, StrictRequestBody
from perdure.schemas.submission import Risky
from perdure.schemas.turns import TurnStatus, WaitsFor

MAX_SCRIPT_CHARACTERS = 200_000
MAX_EVENT_CHARACTERS = 5_000_000

Function = Literal["agent", "tool", "sleep", "wait_for", "ask", "notify"]
CallStatus = Literal["queued", "running", "completed", "failed", "cancelled"]
Source = Annotated[str, Field(max_length=MAX_SCRIPT_CHARACTERS)]

# What needs a person comes first.
_WAITS: dict[Function, WaitsFor] = {"ask": "answer", "agent": "sub-agents", "wait_for": "event", "sleep": "timer"}


def waits_for(running: Collection[Function]) -> WaitsFor | None:
    """What a script waits for, if it has calls of these functions under way."""
    return next((what for function, what in _WAITS.items() if function in running), None)


class NewWorkflow(StrictRequestBody):
    script: Source = Field("", description="Python with top-level await.")
    skill: Name | None = Field(None, description="In place of a script: the skill whose workflow.py to run.")
    inputs: Any = Field(None, description="The script's `inputs`; by default an empty object.")
    name: str = Field("", max_length=200)
    key: Name | None = Field(None, description="Sending the same key again returns the first workflow.")
    risky: Risky = "ask"
    tools: list[Name] | None = Field(None, max_length=200, description="The only tools or toolsets that may run.")
    model: Name | None = Field(None, description="For its sub-agents.")
    backend: Name | None = None
    budget: Dollars | None = Field(None, description="Its cap in dollars, in place of budget.turn.")
    directory: str | None = Field(None, max_length=4096)
    environment: dict[str, str] = Field({}, max_length=5000)


class WorkflowOptions(TypedDict, total=False):
    """The fields of a NewWorkflow besides its script and inputs."""

    skill: str | None
    name: str
    key: str | None
    risky: Risky
    tools: list[str] | None
    model: str | None
    backend: str | None
    budget: Dollars | None
    directory: str | None
    environment: dict[str, str]


class WorkflowRetry(StrictRequestBody):
    """What is left out stays as it was."""

    script: Source = ""
    inputs: Any = None
    risky: Risky | None = None
    budget: Dollars | None = None
    key: Name | None = Field(None, description="Sending the same key again starts no second attempt.")


class Workflow(Schema):
    workflow: str
    name: str
    status: TurnStatus
    turn: str = Field(description="Its latest attempt, whose events can be followed.")
    attempt: int
    result: Any = Field(None, description="The script's last expression. Lists of workflows leave it out.")
    error: str | None
    created_at: datetime
    finished_at: datetime | None

    @property
    def ended(self) -> bool:
        return self.finished_at is not None


class WorkflowCall(Schema):
    number: int
    function: Function
    summary: str
    line: int
    status: CallStatus
    reused: bool = Field(description="Whether its result is that of an earlier attempt.")
    subject: str | None = Field(description="A sub-agent's turn, a tool call, or an event's name.")
    approval: str | None = Field(description="The question or approval that it waits on.")
    due_at: datetime | None
    outcome: str | None = Field(description="The start of its result or its error.")


class WorkflowDetail(Workflow):
    script: str
    inputs: Any
    line: int = Field(description="Where the script waits, or where it ended. 0 before it has begun.")
    cost: float | None = Field(description="In dollars, over all attempts.")
    tokens: int
    counts: dict[CallStatus, int]
    waits: list[WorkflowCall] = Field(description="The first of the calls that are under way.")
    calls: list[WorkflowCall] = Field(description="The latest calls.")
    notices: list[str] = Field(description="The latest of what it has printed or sent with notify.")


class NewSignal(StrictRequestBody):
    name: Name
    value: Any = None
    workflow: Name | None = Field(None, description="For this workflow alone.")
    key: Name | None = Field(None, description="An event with the same key counts once.")


class Signal(Schema):
    name: str
    woken: list[str] = Field(description="The workflows that were waiting for it. With none, it is kept.")
    jobs: list[str] = Field([], description="The jobs that it started.")
    duplicate: bool = False
