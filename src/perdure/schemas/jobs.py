"""Scheduled jobs and their runs."""

from datetime import datetime
from typing import Literal, Self

from pydantic import AwareDatetime, ConfigDict, Field, model_validator, with_config
from typing_extensions import TypedDict

from perdure.core.money import Dollars
from perdure.schemas.base import Name, OffsetTime, Schema, StrictRequestBody
from perdure.schemas.submission import Risky
from perdure.schemas.turns import TurnStatus
from perdure.schemas.workflows import Source

Overlap = Literal["skip", "queue", "allow", "replace"]
RunStatus = Literal[TurnStatus, "started", "missed", "skipped"]


class JobSpec(StrictRequestBody):
    model_config = ConfigDict(str_strip_whitespace=True)

    prompt: str = Field("", max_length=100_000)
    command: str = Field("", max_length=100_000, description="In place of a prompt. Its output is the result.")
    script: Source = Field("", description="In place of a prompt: a workflow's script.")
    when_changed: str = Field("", max_length=100_000, description="Wake the model only if this command's output has.")
    see_last: bool = Field(False, description="Show the model the job's last result.")
    schedule: Name = Field(description='A cron line, "every 30m", "in 2h", an ISO time, or "on EVENT".')
    name: str = Field("", max_length=200)
    timezone: str = Field("", max_length=100)
    catch_up: Name = Field("latest", description='After a gap: latest, all, skip, or how late is too late, as "6h".')
    overlap: Overlap = Field("skip", description="What happens when the last run is still going.")
    repeat: int = Field(0, ge=0, le=1_000_000, description="Runs left; 0 for no end.")
    skills: list[Name] = Field([], max_length=50)
    tools: list[Name] | None = Field(None, max_length=200, description="The only tools or toolsets that may run.")
    backend: str = Field("", max_length=400)
    model: str = Field("", max_length=400)
    directory: str = Field("", max_length=4096)
    deliver: str = Field("", max_length=400, description="PLATFORM:CHAT or session:ID. Empty keeps it in the history.")
    risky: Risky = "ask"
    budget: Dollars | None = Field(None, description="The cap for each run in dollars, in place of budget.turn.")
    paused: bool = False

    @model_validator(mode="after")
    def _check(self) -> Self:
        if sum(map(bool, (self.prompt, self.command, self.script))) != 1:
            raise ValueError("give one of prompt, command and script")
        if not self.prompt and (self.when_changed or self.skills or self.overlap == "queue" or self.catch_up == "all"):
            raise ValueError("when_changed, skills, the overlap rule queue and the catch-up rule all need a prompt")
        return self


class NewJob(JobSpec):
    key: Name | None = Field(None, description="Sending the same key again returns the first job.")
    counts_from: AwareDatetime | None = Field(None, description="A time, past or future, at which an interval is due.")
    environment: dict[str, str] = Field({}, max_length=5000)


class JobOptions(TypedDict, total=False):
    """The fields of a JobSpec that have a default."""

    command: str
    script: str
    when_changed: str
    see_last: bool
    name: str
    timezone: str
    catch_up: str
    overlap: Overlap
    repeat: int
    skills: list[str]
    tools: list[str] | None
    backend: str
    model: str
    directory: str
    deliver: str
    risky: Risky
    budget: Dollars | None
    paused: bool


@with_config(extra="forbid")
class JobChange(JobOptions, total=False):
    """Only the fields that are given change, within the limits of a new job."""

    prompt: str
    schedule: str


class JobFields(Schema):
    """A JobSpec as it is stored and shown."""

    id: str
    prompt: str
    schedule: str
    name: str
    timezone: str
    catch_up: str
    overlap: Overlap
    repeat: int
    skills: list[str]
    tools: list[str] | None
    backend: str
    model: str
    directory: str
    deliver: str
    risky: Risky
    budget: float | None = None
    command: str = ""
    script: str = ""
    when_changed: str = ""
    see_last: bool = False
    paused: bool


class Job(JobFields):
    """Its times are in its own zone."""

    kind: Literal["cron", "interval", "once", "event"]
    state: Literal["scheduled", "paused", "done", "removed"]
    next_at: OffsetTime | None
    last_status: RunStatus | None
    created_at: OffsetTime


class JobRun(Schema):
    job: str
    due_at: datetime
    manual: bool
    late: bool
    note: str
    status: RunStatus
    turn: str | None
    session: str | None
    reply: str | None
    error: str | None
    started_at: datetime
    finished_at: datetime | None
