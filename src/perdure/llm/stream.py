"""Assembles a reply from the chunks of chat completions, allowing for the ways in which providers bend the format."""

import json
import math
import re
from dataclasses import dataclass, field
from typing import Any

from perdure.core.errors import LimitError
from perdure.core.text import storable, storable_json
from perdure.core.usage import Usage
from perdure.llm.errors import ModelError, ModelUnavailableError, classify
from perdure.llm.repair import MAX_CALLS
from perdure.llm.types import AssistantMessage, Part, PieceKind, Reasoning, Reply, Text, ToolCall

MAX_REPLY_BYTES = 100_000_000  # on the wire, where a token takes a few hundred bytes
MAX_ARGUMENT_CHARACTERS = 10_000_000
# Repairing takes quadratic time at worst.
_LONGEST_REPAIRED = 50_000
_MOST_BRACKETS_REPAIRED = 300
REASONING_FIELDS = ("reasoning_content", "reasoning")
# Fields that describe a piece of the stream, and do not grow from one piece to the next.
_LABELS = ("type", "id", "format", "name", "channel")
# Any other finish reason means that the model was cut short.
_FINISHED = re.compile(r"stop(_sequence)?|(tool|function)_?(calls?|use)|end(_turn)?|eos(_token)?|completed?|null", re.I)
_PASSING_FAILURES = ("error", "network_error", "insufficient_system_resource")
FIELD = "field"  # in a Reasoning's opaque part: the field of the message that it came in


@dataclass
class WireCall:
    id: str = ""
    name: str = ""
    arguments: str = ""
    extra: dict[str, Any] = field(default_factory=dict)


class Assembler:
    def __init__(self) -> None:
        self._text: list[str] = []
        self._calls: list[WireCall] = []
        self._open: dict[Any, WireCall] = {}
        self._extra: dict[str, Any] = {}
        self.usage = Usage()
        self.written = 0  # characters of text, reasoning and calls so far
        self._finish = ""
        self._done = False
        self._buffer = bytearray()
        self._received = 0

    def feed(self, data: bytes) -> list[tuple[PieceKind, str]]:
        """Take bytes of server-sent events. Returns the new ("text" or "reasoning", piece) pairs."""
        self._received += len(data)
        if self._received > MAX_REPLY_BYTES:
            raise ModelError(f"The reply passed the limit of {MAX_REPLY_BYTES:,} bytes.")
        self._buffer += data
        if b"\n" not in data or self._buffer[:64].lstrip().startswith(b"{"):
            return []
        *lines, self._buffer = self._buffer.split(b"\n")
        return [piece for line in lines if line.startswith(b"data:") for piece in self._take(line[5:].strip())]

    def finish(self) -> Reply:
        """The whole reply. One that is cut short or empty is an error, so nothing half-made gets further."""
        rest = self._buffer.strip()
        if rest.startswith(b"{"):  # a server that ignored `stream`
            self._take(rest)
            self._done = True
        elif rest.startswith(b"data:"):
            self._take(rest[5:].strip())
        if not self._finish and not (self._done and all(_is_json(call.arguments or "{}") for call in self._calls)):
            raise ModelUnavailableError("The stream closed before the reply was complete.")
        text = storable("".join(self._text))
        if not text.strip() and not self._calls and not self._finish:
            raise ModelUnavailableError("The provider sent an empty reply.")
        cut = "" if _FINISHED.fullmatch(self._finish) else self._finish
        return Reply(self._message(text), self.usage, cut)

    def _message(self, text: str) -> AssistantMessage:
        extra = storable_json(self._extra)
        thoughts = [name for name in REASONING_FIELDS if isinstance(extra.get(name), str)]
        parts: list[Part] = [Reasoning(extra.pop(name), {FIELD: name}) for name in thoughts]
        parts.append(Text(text))
        parts += [ToolCall(call.id, call.name, call.arguments, call.extra) for call in self._calls]
        return AssistantMessage(parts, extra)

    def _take(self, payload: bytearray) -> list[tuple[PieceKind, str]]:
        if not payload or payload == b"[DONE]":
            self._done |= bool(payload)
            return []
        try:
            return self._chunk(json.loads(payload.decode(errors="replace"), strict=False))
        except (ValueError, TypeError, AttributeError, LookupError, OverflowError, RecursionError) as error:
            raise ModelUnavailableError("The provider sent a chunk that is not a chat completion.") from error

    def _chunk(self, chunk: dict[str, Any]) -> list[tuple[PieceKind, str]]:
        choice = (chunk.get("choices") or [{}])[0]
        if error := chunk.get("error") or choice.get("error"):
            raise classify(None, {"error": error}, {})
        if usage := chunk.get("usage") or choice.get("usage"):
            self.usage = _usage(usage)
        self._finish = str(choice.get("finish_reason") or self._finish)
        if self._finish in _PASSING_FAILURES:
            raise ModelUnavailableError(f"The provider ended the reply with {self._finish!r}.")
        delta = dict(choice.get("delta") or choice.get("message") or {})
        delta.pop("role", None)
        content = delta.pop("content", None) or delta.pop("refusal", None) or ""
        text = content if isinstance(content, str) else "".join(part.get("text", "") for part in content)
        self._text.append(text)
        for piece in delta.pop("tool_calls", None) or []:
            self._call(dict(piece))
        _merge(self._extra, delta)
        thought = next((delta[name] for name in REASONING_FIELDS if isinstance(delta.get(name), str)), "")
        self.written += len(text) + (len(thought) or _size(delta.get("reasoning_details")))
        pieces: list[tuple[PieceKind, str]] = [("reasoning", thought), ("text", text)]
        return [(kind, piece) for kind, piece in pieces if piece]

    def _call(self, piece: dict[str, Any]) -> None:
        index = piece.pop("index", None)
        wire_id = str(piece.pop("id", None) or "")
        function = piece.pop("function", None) or {}
        piece.pop("type", None)
        name = str(function.get("name") or "")
        arguments = function.get("arguments")
        text = arguments if isinstance(arguments, str) else "" if arguments is None else json.dumps(arguments)
        self.written += len(name) + len(text)
        call = self._open.get(index)
        if call and text and (name, text) == (call.name, call.arguments) and wire_id == call.id and _is_json(text):
            return  # the whole call, sent again
        another_id = call and wire_id and call.id and wire_id != call.id and name
        if (
            not call
            or another_id
            or (
                name
                and call.name
                and text[:1] in "{"
                and _is_json(call.arguments)
                and (text or not wire_id or name != call.name)
            )
        ):
            if len(self._calls) >= MAX_CALLS:
                raise ModelError(f"The reply holds more than {MAX_CALLS} tool calls.")
            call = self._open[index] = WireCall()
            self._calls.append(call)
        call.id = call.id or wire_id
        call.name += "" if name == call.name else name
        # Python grows a string in place only if nothing else refers to it. Otherwise each piece copies the whole.
        grown = call.arguments
        call.arguments = ""
        grown += text
        call.arguments = grown
        _merge(call.extra, piece)


def parse_arguments(text: str, truncated: bool = False) -> tuple[dict[str, Any], str | None]:
    """A call's arguments, or {} and what to tell the model. Small slips are repaired; a cut-off text never is."""
    if len(text) > MAX_ARGUMENT_CHARACTERS:
        return {}, f"A call's arguments may have {MAX_ARGUMENT_CHARACTERS:,} characters, so nothing was run."
    try:
        try:
            value = json.loads(text.strip() or "{}", strict=False)
        except ValueError:
            if truncated or not text.rstrip().endswith("}") or text.count('"') - text.count('\\"') & 1:
                raise
            if len(text) > _LONGEST_REPAIRED or text.count("{") + text.count("[") > _MOST_BRACKETS_REPAIRED:
                raise
            import json_repair

            value = json_repair.loads(text) or None
        if isinstance(value, str):  # encoded twice
            value = json.loads(value)
        if isinstance(value, dict):
            return storable_json(value), None
    except (ValueError, RecursionError, LimitError):
        pass
    cause = "were cut off at the reply's length limit" if truncated else "are not a valid JSON object"
    return {}, f"The arguments {cause}, so nothing was run. They began: {storable(text[:200])}"


def _size(value: Any) -> int:
    return len(str(value)) if value else 0


def _is_json(text: str) -> bool:
    try:
        json.loads(text, strict=False)
    except (ValueError, RecursionError):
        return False
    return True


def _merge(whole: dict[str, Any], piece: dict[str, Any]) -> None:
    for name, value in piece.items():
        known = whole.get(name)
        if isinstance(value, str) and isinstance(known, str) and name not in _LABELS:
            whole[name] = ""  # so that it grows in place
            known += value
            whole[name] = known
        elif isinstance(value, dict) and isinstance(known, dict):
            _merge(known, value)
        elif isinstance(value, list):
            items = whole[name] = known if isinstance(known, list) else []
            for item in value:
                if items and _continues(items[-1], item):
                    _merge(items[-1], item)
                else:
                    items.append(item)
        elif value is not None:
            whole[name] = value


def _continues(last: Any, item: Any) -> bool:
    """OpenRouter streams one block of reasoning text as many list items with the same index."""
    if not (isinstance(last, dict) and isinstance(item, dict)) or "index" not in item or "data" in item:
        return False
    return (last.get("index"), last.get("type")) == (item["index"], item.get("type"))


def _usage(given: dict[str, Any]) -> Usage:
    details = given.get("prompt_tokens_details") or {}
    cached = details.get("cached_tokens") or given.get("cached_tokens") or given.get("prompt_cache_hit_tokens")
    written = details.get("cache_write_tokens") or given.get("cache_creation_input_tokens")
    counts = (given.get("prompt_tokens"), given.get("completion_tokens"), cached, written)
    prompt, completion, cached, written = (int(count or 0) for count in counts)
    return Usage.reported(prompt, completion, cached, written, _cost(given))


def _cost(usage: dict[str, Any]) -> float | None:
    cost = usage.get("cost")
    if not isinstance(cost, int | float):
        return None
    if usage.get("is_byok"):  # OpenRouter's figure is then only its own fee
        cost += (usage.get("cost_details") or {}).get("upstream_inference_cost") or 0
    return float(cost) if math.isfinite(cost) and cost >= 0 else None
