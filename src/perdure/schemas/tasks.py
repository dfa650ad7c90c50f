"""What a sub-agent is given."""

from typing import Annotated, Any

from pydantic import BaseModel, Field

Branch = Annotated[str, Field(pattern=r"^\w[\w./-]*$", max_length=200)]


class Task(BaseModel):
    goal: str = Field(min_length=1, max_length=200_000, description="What to do.")
    context: str = Field("", max_length=500_000, description="What it must know.")
    tools: list[str] | None = Field(None, description="Tools or toolsets; by default yours.")
    model: str = Field("", max_length=400, description="By default yours.")
    backend: str = Field("", max_length=400, description="By default yours.")
    own_sandbox: bool = Field(False, description="A sandbox apart from yours.")
    worktree: bool | Branch = Field(False, description="Work in a git worktree, on a new branch: true, or its name.")
    answer_schema: dict[str, Any] | None = Field(None, description="A JSON schema for its answer.")
