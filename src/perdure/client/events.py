"""What each kind of event carries, as a type. `perdure run` reads these, so they do not import pydantic."""

from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any

from perdure.schemas.turns import Event, Turn

if TYPE_CHECKING:
    from perdure.schemas.approvals import ApprovalKind, ApprovalState


@dataclass(frozen=True)
class TurnStart:
    model: str
    context_window: int


@dataclass(frozen=True)
class Delta:
    """A piece of something that is still being written. It is not stored."""

    text: str
    offset: int = 0
    attempt: str = ""  # of the model's call; a new one replaces the earlier one's text
    call: str = ""  # the tool call whose output this is


class TextDelta(Delta):
    """Of the model's message."""


class ReasoningDelta(Delta):
    """Of the model's reasoning."""


class OutputDelta(Delta):
    """Of a command's output."""


@dataclass(frozen=True)
class AssistantMessage:
    text: str
    final: bool
    context_tokens: int
    cost: float | None = None


@dataclass(frozen=True)
class ToolCall:
    call: str
    name: str
    summary: str
    input: Any = None


@dataclass(frozen=True)
class ToolResult:
    call: str
    ok: bool
    text: str
    details: dict[str, Any] = field(default_factory=dict)  # each tool has its own

    @property
    def diff(self) -> str | None:
        """What an edit changed."""
        return self.details.get("diff")

    @property
    def path(self) -> str | None:
        """The file that an edit changed."""
        return self.details.get("path")


@dataclass(frozen=True)
class ApprovalEvent:
    id: str
    kind: "ApprovalKind"
    subject: str
    reason: str
    choices: list[str]
    state: "ApprovalState"
    answer: str
    call: str | None = None


class ApprovalRequest(ApprovalEvent):
    """The turn has begun to wait for a person."""


class ApprovalDecision(ApprovalEvent):
    """It was approved, denied or answered, or it expired."""


@dataclass(frozen=True)
class Notice:
    text: str


Payload = TurnStart | Delta | AssistantMessage | ToolCall | ToolResult | ApprovalEvent | Notice | Turn

_PAYLOADS: dict[str, type[Payload]] = {
    "start": TurnStart,
    "text": TextDelta,
    "reasoning": ReasoningDelta,
    "output": OutputDelta,
    "message": AssistantMessage,
    "call": ToolCall,
    "result": ToolResult,
    "approval": ApprovalRequest,
    "decision": ApprovalDecision,
    "notice": Notice,
    "end": Turn,
}


def payload_of(event: Event) -> Payload | None:
    """An event's data with its type, or None for a kind that this version does not know."""
    payload = _PAYLOADS.get(event.kind)
    if payload is None:
        return None
    known = {each.name for each in fields(payload)}
    return payload(**{name: value for name, value in event.data.items() if name in known})
