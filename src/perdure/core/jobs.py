"""What a job is, and what its workflow asks for."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from perdure.core.requests import Activity
from perdure.schemas.submission import Dollars, Name

JOB = "job"
FIRE_JOB = Activity("fire_job", str, int)

Overlap = Literal["skip", "queue", "allow", "replace"]


class JobSpec(BaseModel):
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)

    prompt: str = Field(min_length=1, max_length=100_000)
    schedule: Name = Field(description='A cron line, "every 30m", "in 2h" or an ISO time.')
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
    risky: Literal["ask", "allow", "deny"] = "ask"
    budget: Dollars | None = Field(None, description="The cap for each run in dollars, in place of budget.turn.")
    paused: bool = False


class NewJob(JobSpec):
    key: Name | None = Field(None, description="Sending the same key again returns the first job.")
    environment: dict[str, str] = Field({}, max_length=5000)
