"""Batches of prompts, and sessions as trajectories for training."""

from datetime import datetime
from typing import Any

from pydantic import Field

from perdure.schemas.base import Name, OffsetTime, Omissible, RequestBody, Schema
from perdure.schemas.submission import MAX_MESSAGE_CHARACTERS, MAX_SCRIPT_CHARACTERS

MAX_ITEMS = 20_000


class Item(RequestBody):
    prompt: str = Field(max_length=MAX_MESSAGE_CHARACTERS, pattern=r"\S")
    setup: str = Field("", max_length=MAX_SCRIPT_CHARACTERS)
    check: str = Field("", max_length=MAX_SCRIPT_CHARACTERS)
    tools: list[Name] | None = None


class Batch(RequestBody):
    items: list[Item] = Field(min_length=1, max_length=MAX_ITEMS)
    key: str = Field(max_length=5000, description="The same key, items, options and model give the same batch.")
    concurrency: int = Field(8, ge=1, le=500)
    yes: bool = False
    model: Name | None = None
    backend: Name | None = None
    max_steps: int | None = Field(None, ge=1)
    environment: dict[str, str] = Field({}, max_length=5000)


class BatchProgress(Schema):
    """Of a batch, or of the sub-agents of one call."""

    id: str
    created_at: datetime
    finished_at: datetime | None
    total: int
    ended: int
    completed: int


class Reward(Schema):
    reward: float
    output: str


class ToolCounts(Schema):
    count: int
    success: int
    failure: int


class Trajectory(Schema):
    session: str
    messages: list[dict[str, Any]] = Field(description="As OpenAI's chat completions take them.")
    tools: list[dict[str, Any]]
    model: str
    timestamp: OffsetTime
    completed: bool
    error: str
    reward: float | None
    tool_stats: dict[str, ToolCounts]
    prompt_index: Omissible[int] = Field(None, description="Its place in a batch.")
