"""What a turn did, step by step, with the time and the cost of each."""

from datetime import datetime
from typing import Any, Literal

from pydantic import Field

from perdure.schemas.base import Schema
from perdure.schemas.processes import Process
from perdure.schemas.sessions import Message, Session, SessionKind, SessionTurn
from perdure.schemas.turns import TurnUsage


class Timed(Schema):
    started_at: datetime
    finished_at: datetime | None

    @property
    def seconds(self) -> float | None:
        if not self.finished_at:
            return None
        return (self.finished_at - self.started_at).total_seconds()


class ModelCall(Timed):
    id: int
    step: int
    purpose: str
    model: str
    state: Literal["open", "reported", "estimated"]
    prompt_tokens: int
    completion_tokens: int
    cached_tokens: int
    cache_write_tokens: int
    cost: float | None
    has_request: bool


class ToolRun(Timed):
    id: str
    step: int
    name: str
    summary: str
    ok: bool | None
    made_by: str | None = Field(description="The call whose code or script made this one.")
    message: int | None = Field(description="The message that holds its result.")
    images: int


class ToolCallDetail(ToolRun):
    arguments: dict[str, Any]
    output: str
    diff: str | None


class UserWords(Schema):
    message: int
    text: str
    images: int


class Step(Schema):
    """Step 0 has what came before the model's first reply."""

    number: int
    text: str = ""
    model_calls: list[ModelCall] = []
    tool_calls: list[ToolRun] = []
    steering: list[UserWords] = Field([], description="What the user said after it.")


class TurnTimeline(SessionTurn):
    kind: SessionKind
    parent: str | None
    opening: UserWords | None = Field(description="Its message, once the turn has begun.")
    is_undone: bool
    agents: int
    steps: list[Step]
    has_earlier_steps: bool
    notices: list[str]


class Timeline(Schema):
    session: Session
    turns: list[TurnTimeline] = Field(description="Without those that only steered another.")
    has_earlier_turns: bool
    inherited: list[Message] = Field(description="The latest of the messages that were imported or branched from.")


class TodoItem(Schema):
    id: str
    content: str
    status: str


class Overview(Schema):
    """How a turn stands, for a reader who comes back to it."""

    process: Process
    usage: TurnUsage
    todo: list[TodoItem]
    last_steps: list[Step]
    resume_after: int = Field(description="Following from this event gives what is new, and any open question.")


class Draft(Schema):
    """The reply that the model is writing, so far."""

    text: str
    attempt: str


class SentRequest(Schema):
    call: ModelCall
    turn: str
    session: str
    body: str = Field(description="JSON, in the protocol of the model's server.")
    is_exact: bool = Field(description="Whether it has the digest of the bytes that were sent.")
