"""A turn and its events. Sending a message needs only these, so they do not import pydantic, which is slow to load."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Literal, Self

from typing_extensions import TypedDict

TurnStatus = Literal["queued", "running", "waiting", "completed", "failed", "cancelled"]
ENDED: tuple[TurnStatus, ...] = ("completed", "failed", "cancelled")

WaitsFor = Literal[
    "approval",
    "answer",
    "budget",
    "event",
    "timer",
    "sub-agents",
    "provider",
    "sandbox",
    "room",
    "turn",
    "model",
    "tool",
]


class TurnUsage(TypedDict):
    """With that of the turn's sub-agents. `cost` is in dollars, and None if no call had a price."""

    prompt_tokens: int
    completion_tokens: int
    cached_tokens: int
    cache_write_tokens: int
    cost: float | None
    unpriced_calls: int
    steps: int
    total_tokens: int


@dataclass(frozen=True)
class Turn:
    session: str
    turn: str
    status: TurnStatus
    reply: str | None
    error: str | None
    usage: TurnUsage

    @classmethod
    def of(cls, data: Mapping[str, Any]) -> Self:
        return cls(*(data[field.name] for field in fields(cls)))

    @property
    def ended(self) -> bool:
        return self.status in ENDED


@dataclass(frozen=True)
class Event:
    """Stored events have an id; live ones (text, reasoning, output) have none. docs/api.md lists the kinds."""

    id: int | None
    turn: str
    kind: str
    data: dict[str, Any]


@dataclass(frozen=True)
class TurnRef:
    """A turn, and the right to write to it until a stop or a restart raises its epoch."""

    turn: str
    epoch: int
