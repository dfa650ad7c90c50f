"""A request's messages as Perdure takes them: a history, and the message that starts the turn."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, Self

from perdure.api.client_calls import ClientCall, Reply, written_result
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
    has_tool_results: bool

    @classmethod
    def of(cls, dialogue: Sequence[RequestMessage]) -> Self:
        messages = _chat_messages(dialogue)
        if not messages or not _is_prompt(messages[-1]):
            raise UsageError("The last message must be the user's, and not empty, or a tool's result.")
        has_tool_results = any(message.role == "tool" for message in dialogue)
        return cls(messages[:-1], messages[-1], has_tool_results)

    def answered(self, reply: Reply) -> list[ChatMessage]:
        """The history that the client will send with its next message."""
        return [*self.history, self.prompt, ChatMessage("assistant", reply.written)]


def _chat_messages(dialogue: Sequence[RequestMessage]) -> list[ChatMessage]:
    """A reply's results become one message, with any user message after them, where Open WebUI puts their images."""
    tool_names: dict[str | None, str] = {}
    messages: list[ChatMessage] = []
    follows_result = False
    for sent in dialogue:
        for call in sent.tool_calls or []:
            tool_names[call.id] = call.function.name
        message = _chat_message(sent, tool_names.get(sent.tool_call_id, ""))
        if follows_result and message.role == "user":
            message = _joined(messages.pop(), message)
        messages.append(message)
        follows_result = sent.role == "tool"
    return messages


def _chat_message(message: RequestMessage, tool_name: str) -> ChatMessage:
    if message.role == "user":
        return ChatMessage("user", message.text, message.images)
    if message.role == "tool":
        return ChatMessage("user", written_result(tool_name, message.text), message.images)
    calls = [ClientCall.sent_back(call.function) for call in message.tool_calls or []]
    return ChatMessage("assistant", Reply(message.text, calls).written, message.images)


def _joined(first: ChatMessage, second: ChatMessage) -> ChatMessage:
    return ChatMessage(first.role, f"{first.content}\n{second.content}", first.images + second.images)


def _is_prompt(message: ChatMessage) -> bool:
    return message.role == "user" and bool(message.content.strip() or message.images)
