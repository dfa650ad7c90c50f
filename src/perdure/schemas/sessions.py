"""Sessions, with their turns, messages and sub-agents."""

from datetime import datetime
from typing import Any, Literal

from pydantic import Field

from perdure.schemas.base import Name, RequestBody, Schema, StrictRequestBody
from perdure.schemas.messages import Role, StoredCall
from perdure.schemas.submission import MAX_MESSAGE_CHARACTERS, Image
from perdure.schemas.turns import TurnStatus, TurnUsage

SessionKind = Literal["chat", "agent", "review", "job", "batch", "replay", "workflow"]


class Session(Schema):
    id: str
    title: str
    summary: str
    kind: SessionKind
    source: str
    parent_id: str | None
    directory: str
    host: str
    backend: str
    model: str
    context_tokens: int
    turn_count: int
    created_at: datetime
    updated_at: datetime


class SessionTurn(Schema):
    session: str
    turn: str
    status: TurnStatus
    reply: str | None
    error: str | None
    usage: TurnUsage
    number: int
    text: str
    source: str
    context: dict[str, Any] = Field(description="Where it ran: the backend, host, directory, git commit and runtimes.")
    merged_into: str | None = Field(description="The turn that answered it, if it steered one.")
    created_at: datetime
    finished_at: datetime | None


class Message(Schema):
    id: int
    turn_id: str | None
    role: Role
    name: str | None
    content: str
    tool_calls: list[StoredCall]
    tool_call_id: str | None
    external_id: str | None
    created_at: datetime


class SessionDetail(Session):
    turns: list[SessionTurn]
    messages: list[Message]


class SessionChange(StrictRequestBody):
    title: str | None = Field(None, max_length=1000)
    model: Name | None = Field(None, description="PROVIDER, PROVIDER/NAME or NAME.")
    backend: Name | None = None


class EarlierMessage(RequestBody):
    role: Literal["user", "assistant"]
    content: str = Field(max_length=MAX_MESSAGE_CHARACTERS)
    images: list[Image] = Field([], max_length=20)


class NewSession(SessionChange):
    key: Name | None = Field(None, description="Sending the same key again returns the first session.")
    directory: str | None = Field(None, max_length=4096)
    source: Name = "api"
    messages: list[EarlierMessage] = Field([], max_length=10_000, description="What was said before.")


class NewBranch(RequestBody):
    title: str = Field("", max_length=1000)


class RemovedSessions(Schema):
    removed: list[str]


class UndoneMessage(Schema):
    session: str
    text: str


class Compaction(Schema):
    session: str
    summarised: int = Field(description="How many messages the summary replaces.")


class Setup(Schema):
    """What the next turn would use."""

    model: str | None
    context_window: int
    problem: str | None = Field(description="Why there is no model.")
    backend: str
    backends: list[str]
    context_tokens: int


class AgentTurn(Schema):
    """A turn in a tree of sub-agents."""

    turn: str
    session: str
    parent: str | None
    depth: int
    status: TurnStatus
    steps: int
    goal: str
    tokens: int
