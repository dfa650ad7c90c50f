"""What goes to a model and what comes back, whatever the wire protocol."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from perdure.core.usage import Usage

# What a provider attaches to a part, such as a signature. Only the protocol that received it reads it.
Opaque = dict[str, Any]
JsonSchema = dict[str, Any]
PieceKind = Literal["text", "reasoning"]


@dataclass(frozen=True)
class Image:
    media_type: str
    data: str  # Base64


@dataclass(frozen=True)
class Text:
    text: str
    opaque: Opaque = field(default_factory=dict)


@dataclass(frozen=True)
class Reasoning:
    text: str
    opaque: Opaque = field(default_factory=dict)


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments: str  # JSON, as the model wrote it
    opaque: Opaque = field(default_factory=dict)


Part = Text | Reasoning | ToolCall


@dataclass(frozen=True)
class UserMessage:
    text: str
    images: Sequence[Image] = ()


@dataclass(frozen=True)
class AssistantMessage:
    parts: Sequence[Part]
    opaque: Opaque = field(default_factory=dict)
    # Its form in chat completions, once that is made. Each step of a long turn sends it again.
    chat_form: dict[str, Any] = field(default_factory=dict, init=False, compare=False, repr=False)

    @property
    def text(self) -> str:
        return "".join(part.text for part in self.parts if isinstance(part, Text))

    @property
    def calls(self) -> list[ToolCall]:
        return [part for part in self.parts if isinstance(part, ToolCall)]

    @property
    def has_reasoning(self) -> bool:
        """Whether anything but its text and calls goes back to the provider."""
        return bool(self.opaque) or any(isinstance(part, Reasoning) or part.opaque for part in self.parts)


@dataclass(frozen=True)
class ToolResult:
    call_id: str
    name: str
    text: str


Message = UserMessage | AssistantMessage | ToolResult


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    parameters: JsonSchema

    @classmethod
    def stored(cls, schema: Mapping[str, Any]) -> "Tool":
        """From a session's row, which keeps its tools as chat completions takes them."""
        function = schema["function"]
        return cls(function["name"], function["description"], function["parameters"])


@dataclass(frozen=True)
class Request:
    system: str
    messages: Sequence[Message]
    tools: Sequence[Tool] = ()
    schema: JsonSchema | None = None  # that the answer must meet
    cache_key: str = ""  # shared by requests with one prefix; empty for one that nothing follows

    @classmethod
    def single(cls, system: str, text: str, schema: JsonSchema | None = None) -> "Request":
        return cls(system, [UserMessage(text)], schema=schema)


@dataclass(frozen=True)
class Reply:
    message: AssistantMessage
    usage: Usage
    cut: str = ""  # the provider's reason, if the reply ended before the model had finished

    @property
    def text(self) -> str:
        return self.message.text

    @property
    def calls(self) -> list[ToolCall]:
        return self.message.calls

    @property
    def is_empty(self) -> bool:
        return not self.calls and not self.text.strip()


class Progress(Protocol):
    """What a protocol reports while a reply streams in."""

    async def piece(self, kind: PieceKind, text: str) -> None:
        """Text that can be shown."""

    def advance(self, characters: int, usage: Usage | None = None) -> None:
        """The model has written more. Keep-alive traffic is no advance."""


class Model(Protocol):
    """One model of one server, over one wire protocol."""

    async def stream(self, request: Request, progress: Progress) -> Reply:
        """The whole reply, or a ModelError. Nothing is retried here."""
