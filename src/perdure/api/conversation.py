"""A request's messages as Perdure takes them: a history, and the message that starts the turn."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, Self

from perdure.api.messages import InlineImage, RequestMessage
from perdure.core.errors import UsageError


@dataclass(frozen=True)
class ChatMessage:
    role: Literal["user", "assistant"]
    content: str
    images: list[InlineImage] = field(default_factory=list)


@dataclass(frozen=True)
class Conversation:
    history: list[ChatMessage]
    prompt: ChatMessage

    @classmethod
    def of(cls, dialogue: Sequence[RequestMessage]) -> Self:
        messages = [_chat_message(message) for message in dialogue]
        if not messages or not _is_prompt(messages[-1]):
            raise UsageError("The last message must be the user's, and not empty.")
        return cls(messages[:-1], messages[-1])

    def answered(self, reply: str) -> list[ChatMessage]:
        """The history that the client will send with its next message."""
        return [*self.history, self.prompt, ChatMessage("assistant", reply)]


def _chat_message(message: RequestMessage) -> ChatMessage:
    if message.role == "user":
        return ChatMessage("user", message.text, message.images)
    return ChatMessage("assistant", message.text, message.images)


def _is_prompt(message: ChatMessage) -> bool:
    return message.role == "user" and bool(message.content.strip() or message.images)
