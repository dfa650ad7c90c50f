"""Messages in the form of chat completions, which is also the form of exported trajectories."""

from typing import Any

from perdure.llm.repair import INLINE_TAG
from perdure.llm.stream import FIELD
from perdure.llm.types import AssistantMessage, Message, Reasoning, ToolCall, ToolResult

Wire = dict[str, Any]


def to_wire(message: Message) -> Wire:
    if isinstance(message, AssistantMessage):
        if not message.chat_form:
            message.chat_form.update(_assistant(message))
        return message.chat_form.copy()
    if isinstance(message, ToolResult):
        return {"role": "tool", "tool_call_id": message.call_id, "content": message.text}
    if not message.images:
        return {"role": "user", "content": message.text}
    urls = (f"data:{image.media_type};base64,{image.data}" for image in message.images)
    images = [{"type": "image_url", "image_url": {"url": url}} for url in urls]
    return {"role": "user", "content": [{"type": "text", "text": message.text}, *images]}


def _assistant(message: AssistantMessage) -> Wire:
    wire: Wire = {**message.opaque, "role": "assistant", "content": message.text}
    for part in message.parts:
        if not isinstance(part, Reasoning):
            continue
        if tag := part.opaque.get(INLINE_TAG):
            wire["content"] = f"<{tag}>{part.text}</{tag}>\n\n{wire['content']}"
        elif field := part.opaque.get(FIELD):
            wire[field] = part.text
    if calls := message.calls:
        wire["tool_calls"] = [_call(call) for call in calls]
    return wire


def _call(call: ToolCall) -> Wire:
    function = {"name": call.name, "arguments": call.arguments}
    return {**call.opaque, "id": call.id, "type": "function", "function": function}
