"""Assembles a reply from streamed chunks, allowing for the ways in which providers bend the format."""

import json
import math
from dataclasses import dataclass, field
from typing import Any

from perdure.core.errors import LimitError
from perdure.core.text import storable, storable_json
from perdure.core.usage import Usage
from perdure.llm.errors import ModelAwayError, ModelError, classify

MAX_REPLY_BYTES = 100_000_000  # on the wire, where a token takes a few hundred bytes
MAX_CALLS = 500
MAX_ARGUMENT_CHARACTERS = 10_000_000
# Repairing takes quadratic time at worst.
_LONGEST_REPAIRED = 50_000
_MOST_BRACKETS_REPAIRED = 300
_REASONING = ("reasoning_content", "reasoning")
# Fields that describe a piece of the stream, and do not grow from one piece to the next.
_LABELS = ("type", "id", "format", "name", "channel")


@dataclass
class WireCall:
    id: str = ""
    name: str = ""
    arguments: str = ""
    extra: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Reply:
    text: str
    calls: list[WireCall]
    extra: dict[str, Any]  # reasoning and unknown fields
    usage: Usage
    truncated: bool


class Assembler:
    def __init__(self) -> None:
        self._text: list[str] = []
        self._calls: list[WireCall] = []
        self._open: dict[Any, WireCall] = {}
        self._extra: dict[str, Any] = {}
        self._usage = Usage()
        self._finish = ""
        self._done = False
        self._buffer = bytearray()
        self._received = 0

    def feed(self, data: bytes) -> list[tuple[str, str]]:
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
            raise ModelAwayError("The stream closed before the reply was complete.")
        text = storable("".join(self._text))
        if not text.strip() and not self._calls:
            if self._finish == "content_filter":
                raise ModelError("The provider's content filter withheld the reply.")
            if not self._finish:
                raise ModelAwayError("The provider sent an empty reply.")
        return Reply(text, self._calls, storable_json(self._extra), self._usage, self._finish == "length")

    def _take(self, payload: bytearray) -> list[tuple[str, str]]:
        if not payload or payload == b"[DONE]":
            self._done |= bool(payload)
            return []
        try:
            return self._chunk(json.loads(payload.decode(errors="replace"), strict=False))
        except (ValueError, TypeError, AttributeError, LookupError, OverflowError, RecursionError) as error:
            raise ModelAwayError("The provider sent a chunk that is not a chat completion.") from error

    def _chunk(self, chunk: dict[str, Any]) -> list[tuple[str, str]]:
        choice = (chunk.get("choices") or [{}])[0]
        if error := chunk.get("error") or choice.get("error"):
            raise classify(None, {"error": error}, {})
        if usage := chunk.get("usage") or choice.get("usage"):
            self._usage = _usage(usage)
        self._finish = choice.get("finish_reason") or self._finish
        if self._finish == "error":
            raise ModelAwayError("The provider ended the reply with an error.")
        delta = dict(choice.get("delta") or choice.get("message") or {})
        delta.pop("role", None)
        content = delta.pop("content", None) or delta.pop("refusal", None) or ""
        text = content if isinstance(content, str) else "".join(part.get("text", "") for part in content)
        self._text.append(text)
        for piece in delta.pop("tool_calls", None) or []:
            self._call(dict(piece))
        _merge(self._extra, delta)
        thought = next((delta[name] for name in _REASONING if isinstance(delta.get(name), str)), "")
        return [(kind, piece) for kind, piece in (("reasoning", thought), ("text", text)) if piece]

    def _call(self, piece: dict[str, Any]) -> None:
        index, wire_id = piece.pop("index", None), str(piece.pop("id", None) or "")
        function = piece.pop("function", None) or {}
        piece.pop("type", None)
        name, arguments = str(function.get("name") or ""), function.get("arguments")
        text = arguments if isinstance(arguments, str) else "" if arguments is None else json.dumps(arguments)
        call = self._open.get(index)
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
        grown, call.arguments = call.arguments, ""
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
    def count(value: Any) -> int:
        return min(max(int(value or 0), 0), 2**31 - 1)

    cached = (given.get("prompt_tokens_details") or {}).get("cached_tokens") or given.get("cached_tokens")
    cost = float(given["cost"]) if isinstance(given.get("cost"), int | float) else None
    cost = cost if cost is not None and math.isfinite(cost) else None
    return Usage(count(given.get("prompt_tokens")), count(given.get("completion_tokens")), count(cached), cost)
