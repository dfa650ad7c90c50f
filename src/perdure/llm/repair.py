"""Mends what servers get wrong in a reply: a call sent twice, and reasoning or calls left in the text."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Literal

from perdure.llm.errors import ModelError
from perdure.llm.types import Part, PieceKind, Reasoning, Reply, Request, Text, ToolCall

MAX_CALLS = 500
INLINE_TAG = "tag"  # in a Reasoning's opaque part: the tag that it stood in, within the text
_TAGS = ("think", "thinking", "thought", "reasoning")
_OPENING = re.compile(rf"\s*<({'|'.join(_TAGS)})>")
# Some templates write the opening tag into the prompt, so that the reply has only the closing one.
_LONE_CLOSING = re.compile(r"^</think>[ \t]*\n", re.M)
_CALL_OPENING = re.compile(r"<(?:\w+:)?(?:tool_call|function_calls)>|<function=\w|<invoke name=|\[TOOL_CALLS\]")
_CALL_ENDINGS = ("tool_call>", "function_calls>", "</function>", "</invoke>", "}", "]")
_CODE = re.compile(r"```.*?(?:```|\Z)|`[^`\n]+`", re.S)


def repaired(reply: Reply, request: Request) -> Reply:
    """The reply as the model meant it, with its reasoning and its calls in parts of their own."""
    parts = _with_reasoning_apart(list(reply.message.parts), bool(reply.cut))
    parts = list(_once(parts))
    message = replace(reply.message, parts=parts)
    if not message.calls and not reply.cut and (calls := _calls_in(message.text, request)):
        kept = [part for part in parts if not isinstance(part, Text)]
        message = replace(message, parts=[*kept, *calls])
    if len(message.calls) > MAX_CALLS:
        raise ModelError(f"The reply holds more than {MAX_CALLS} tool calls.")
    return replace(reply, message=message)


def ends_in_written_call(text: str) -> bool:
    """Whether the text closes with a tool call that is not quoted as code."""
    prose = _CODE.sub("", text).rstrip()
    return prose.endswith(_CALL_ENDINGS) and bool(_CALL_OPENING.search(prose))


class LiveThinking:
    """Sorts streamed text into reasoning and answer, however the tags are split over the pieces."""

    def __init__(self) -> None:
        self._held = ""
        self._closing = ""
        self._state: Literal["start", "thinking", "gap", "answer"] = "start"

    def feed(self, text: str) -> list[tuple[PieceKind, str]]:
        self._held += text
        pieces: list[tuple[PieceKind, str]] = []
        if self._state == "start":
            if opening := _OPENING.match(self._held):
                self._closing = f"</{opening[1]}>"
                self._held = self._held[opening.end() :]
                self._state = "thinking"
            elif len(self._held) > 1000 or not any(f"<{tag}>".startswith(self._held.lstrip()) for tag in _TAGS):
                self._state = "answer"
        if self._state == "thinking":
            thought, closed, rest = self._held.partition(self._closing)
            if closed:
                self._held = rest
                self._state = "gap"
            else:
                thought = self._held[: -len(self._closing)]
                self._held = self._held[len(thought) :]
            pieces.append(("reasoning", thought))
        if self._state == "gap":
            self._held = self._held.lstrip()
            if self._held:
                self._state = "answer"
        if self._state == "answer":
            pieces.append(("text", self._held))
            self._held = ""
        return [(kind, piece) for kind, piece in pieces if piece]


def _with_reasoning_apart(parts: list[Part], cut: bool) -> list[Part]:
    """Only a tag that opens the reply holds reasoning. One further in is being talked about."""
    first = next((part for part in parts if isinstance(part, Text)), None)
    if first is None:
        return parts
    index = parts.index(first)
    if opening := _OPENING.match(first.text):
        tag = opening[1]
        thought, closed, answer = first.text[opening.end() :].partition(f"</{tag}>")
        if not (closed or cut or isinstance(parts[-1], ToolCall)):
            return parts
    elif closing := _LONE_CLOSING.search(first.text):
        tag = "think"
        thought = first.text[: closing.start()]
        answer = first.text[closing.end() :]
        if "<think>" in thought or thought.count("```") % 2:
            return parts
    else:
        return parts
    apart: list[Part] = [Reasoning(thought, {INLINE_TAG: tag}), replace(first, text=answer.lstrip())]
    return [*parts[:index], *apart, *parts[index + 1 :]]


def _once(parts: Iterable[Part]) -> Iterator[Part]:
    """Calls with one id, one name and the same arguments are one call."""
    seen = set()
    for part in parts:
        if isinstance(part, ToolCall):
            part = replace(part, arguments=_undoubled(part.arguments))
            identity = (part.id, part.name, _normal(part.arguments))
            if part.id and identity in seen:
                continue
            seen.add(identity)
        yield part


def _undoubled(arguments: str) -> str:
    """A JSON object that was sent several times over, as it was the first time."""
    text = arguments.strip()
    try:
        _, end = json.JSONDecoder(strict=False).raw_decode(text)
    except (ValueError, RecursionError):
        return arguments
    first = text[:end]
    if end < len(text) and not text.replace(first, "").strip():
        return first
    return arguments


def _normal(arguments: str) -> str:
    try:
        return json.dumps(json.loads(arguments or "{}", strict=False), sort_keys=True)
    except (ValueError, RecursionError):
        return arguments


def _calls_in(text: str, request: Request) -> list[ToolCall]:
    """The calls of a reply that is nothing but `<tool_call>` blocks. Beside other text, one may be a quotation."""
    before, *blocks = text.split("<tool_call>")
    if before.strip() or not request.tools:
        return []
    calls = []
    for block in blocks:
        try:
            written = json.loads(block.strip().removesuffix("</tool_call>"), strict=False)
            name = written["name"]
            arguments = written.get("arguments", written.get("parameters", {}))
        except (ValueError, TypeError, KeyError, RecursionError):
            return []
        if not isinstance(arguments, str):
            arguments = json.dumps(arguments)
        calls.append(ToolCall("", str(name), arguments))
    return calls
