"""Estimates of size. They err on the high side: three bytes a token holds for code and CJK, and prose takes fewer."""

import json
from collections.abc import Iterable

from perdure.llm.types import AssistantMessage, Message, Part, Request, Tool, ToolCall, UserMessage

_IMAGE = 1500
_FRAME = 6  # around each message and call


def in_text(text: str) -> int:
    size = len(text)
    if not text.isascii():
        size = len(text.encode(errors="replace"))
    return size // 3 + 1


def in_messages(messages: Iterable[Message]) -> int:
    return sum(_FRAME + _in_message(message) for message in messages)


def in_tools(tools: Iterable[Tool]) -> int:
    return sum(in_text(tool.name + tool.description + json.dumps(tool.parameters)) for tool in tools)


def in_request(request: Request) -> int:
    return in_text(request.system) + in_tools(request.tools) + in_messages(request.messages)


def likely(estimate: int) -> int:
    """The count that an estimate usually turns out to stand for."""
    return estimate * 3 // 4


def _in_message(message: Message) -> int:
    if isinstance(message, UserMessage):
        return in_text(message.text) + _IMAGE * len(message.images)
    if not isinstance(message, AssistantMessage):
        return in_text(message.text)
    return sum(_in_part(part) for part in message.parts)


def _in_part(part: Part) -> int:
    if isinstance(part, ToolCall):
        return _FRAME + in_text(part.name + part.arguments)
    return in_text(part.text)
