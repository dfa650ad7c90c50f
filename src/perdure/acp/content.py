"""Between the protocol's content and Perdure's messages and events."""

from collections.abc import Iterator
from typing import Any

from acp import schema as s

from perdure.client.events import ToolCall, ToolResult
from perdure.core.errors import UsageError
from perdure.core.text import code_block, one_line
from perdure.schemas.sessions import Message

Update = (
    s.UserMessageChunk
    | s.AgentMessageChunk
    | s.AgentThoughtChunk
    | s.ToolCallStart
    | s.ToolCallProgress
    | s.UsageUpdate
)

_KINDS: dict[str, s.ToolKind] = {
    "read_file": "read",
    "write_file": "edit",
    "patch": "edit",
    "search_files": "search",
    "session_search": "search",
    "terminal": "execute",
    "execute_code": "execute",
    "web_search": "fetch",
    "web_extract": "fetch",
    "todo": "think",
}


def message_of(blocks: list[Any]) -> tuple[str, list[dict[str, str]]]:
    """A prompt's text and images."""
    parts = []
    images = []
    for block in blocks:
        if isinstance(block, s.TextContentBlock):
            parts.append(block.text)
        elif isinstance(block, s.ImageContentBlock):
            images.append({"media_type": block.mime_type, "data": block.data})
        elif isinstance(block, s.ResourceContentBlock):
            parts.append(f"[{block.name}]({block.uri})")
        elif isinstance(block, s.EmbeddedResourceContentBlock):
            text = getattr(block.resource, "text", "(binary content, left out)")
            parts.append(f"<attached uri={block.resource.uri!r}>\n{text}\n</attached>")
        else:
            raise UsageError("A prompt may hold text, images and files, but no audio.")
    return "\n".join(parts), images


def agent_says(text: str) -> s.AgentMessageChunk:
    return s.AgentMessageChunk(content=s.TextContentBlock(text=text))


def user_says(text: str) -> s.UserMessageChunk:
    return s.UserMessageChunk(content=s.TextContentBlock(text=text))


def agent_thinks(text: str) -> s.AgentThoughtChunk:
    return s.AgentThoughtChunk(content=s.TextContentBlock(text=text))


def fenced(text: str, language: str = "") -> list[Any]:
    """Editors render a tool's content as Markdown, so it goes inside a fence that it cannot close."""
    return [s.ContentToolCallContent(content=s.TextContentBlock(text=code_block(text.rstrip(), language)))]


def call_started(call: ToolCall) -> s.ToolCallStart:
    return s.ToolCallStart(
        tool_call_id=call.call,
        title=call.summary,
        kind=_KINDS.get(call.name, "other"),
        status="in_progress",
        raw_input=call.input,
    )


def call_ended(result: ToolResult) -> s.ToolCallProgress:
    content = fenced(result.text)
    if result.diff:
        content = fenced(result.diff, "diff")
    locations = None
    if result.path:
        locations = [s.ToolCallLocation(path=result.path)]
    return s.ToolCallProgress(
        tool_call_id=result.call,
        status="completed" if result.ok else "failed",
        content=content,
        locations=locations,
    )


def replay(messages: list[Message]) -> Iterator[Update]:
    """A stored transcript, as the updates that would have shown it."""
    for message in messages:
        if message.role == "user" and message.content:
            yield user_says(message.content)
        elif message.role == "assistant" and message.content:
            yield agent_says(message.content)
        for call in message.tool_calls:
            title = f"{call['name']} {one_line(call['arguments'])}"
            kind = _KINDS.get(call["name"], "other")
            yield s.ToolCallStart(tool_call_id=call["id"], title=title, kind=kind, status="completed")
        if message.role == "tool" and message.tool_call_id:
            yield s.ToolCallProgress(tool_call_id=message.tool_call_id, content=fenced(message.content))
