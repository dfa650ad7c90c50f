"""Assembles a reply from the chunks of chat completions, allowing for the ways in which providers bend the format."""

import json
import math
import re
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from perdure.core.errors import LimitError
from perdure.core.text import storable, storable_json
from perdure.core.usage import Usage
from perdure.llm.chunks import DONE
from perdure.llm.errors import ModelError, ModelUnavailableError, classify
from perdure.llm.repair import MAX_CALLS
from perdure.llm.types import AssistantMessage, Part, PieceKind, Reasoning, Reply, Text, ToolCall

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


# A JSON object as a provider sent it. Its fields differ by provider, and unknown ones are kept.
WireObject = dict[str, Any]


@dataclass
class WireCall:
    """A tool call that is still arriving."""

    id: str = ""
    name: str = ""
    arguments: str = ""
    extra: WireObject = field(default_factory=dict)

    def is_repeated_by(self, piece: "WireCall") -> bool:
        """Whether the piece is this whole call, sent again."""
        is_same = (piece.id, piece.name, piece.arguments) == (self.id, self.name, self.arguments)
        return is_same and _is_json(piece.arguments)

    def is_ended_by(self, piece: "WireCall") -> bool:
        """Whether the piece begins another call. Some providers give every call the same index."""
        if not piece.name:
            return False
        if piece.id and self.id and piece.id != self.id:
            return True
        if not self.name or piece.arguments[:1] not in ("", "{") or not _is_json(self.arguments):
            return False
        only_repeats_the_name = piece.id and piece.name == self.name and not piece.arguments
        return not only_repeats_the_name

    def extend(self, piece: "WireCall") -> None:
        self.id = self.id or piece.id
        if piece.name != self.name:
            self.name += piece.name
        # Python grows a string in place only if nothing else refers to it. Otherwise each piece copies the whole.
        grown = self.arguments
        self.arguments = ""
        grown += piece.arguments
        self.arguments = grown
        _merge(self.extra, piece.extra)


class Assembler:
    """Builds one reply from its chunks."""

    def __init__(self) -> None:
        self._text: list[str] = []
        self._calls: list[WireCall] = []
        self._open: dict[Any, WireCall] = {}  # by the provider's index
        self._extra: WireObject = {}
        self.usage = Usage()
        self.written = 0  # characters of text, reasoning and calls so far
        self._finish = ""
        self._done = False

    def feed(self, chunk: str) -> list[tuple[PieceKind, str]]:
        """Take a chunk's JSON, or DONE. Returns the new ("text" or "reasoning", piece) pairs."""
        if chunk == DONE:
            self._done = True
            return []
        try:
            return self._chunk(json.loads(chunk, strict=False))
        except (ValueError, TypeError, AttributeError, LookupError, OverflowError, RecursionError) as error:
            raise ModelUnavailableError("The provider sent a chunk that is not a chat completion.") from error

    def finish(self) -> Reply:
        """The whole reply. One that is cut short or empty is an error, so nothing half-made gets further."""
        if not self._is_complete():
            raise ModelUnavailableError("The stream closed before the reply was complete.")
        text = storable("".join(self._text))
        if not text.strip() and not self._calls and not self._finish:
            raise ModelUnavailableError("The provider sent an empty reply.")
        if _FINISHED.fullmatch(self._finish):
            return Reply(self._message(text), self.usage)
        return Reply(self._message(text), self.usage, cut=self._finish)

    def _is_complete(self) -> bool:
        if self._finish:
            return True
        return self._done and all(_is_json(call.arguments or "{}") for call in self._calls)

    def _message(self, text: str) -> AssistantMessage:
        extra = storable_json(self._extra)
        thoughts = [name for name in REASONING_FIELDS if isinstance(extra.get(name), str)]
        parts: list[Part] = [Reasoning(extra.pop(name), {FIELD: name}) for name in thoughts]
        parts.append(Text(text))
        parts += [ToolCall(call.id, call.name, call.arguments, call.extra) for call in self._calls]
        return AssistantMessage(parts, extra)

    def _chunk(self, chunk: WireObject) -> list[tuple[PieceKind, str]]:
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
        text = _text_in(delta.pop("content", None) or delta.pop("refusal", None) or "")
        self._text.append(text)
        for given in delta.pop("tool_calls", None) or []:
            self._add_to_call(given.get("index"), _call_piece(given))
        _merge(self._extra, delta)
        thought = next((delta[name] for name in REASONING_FIELDS if isinstance(delta.get(name), str)), "")
        self.written += len(text) + (len(thought) or _size(delta.get("reasoning_details")))
        pieces: list[tuple[PieceKind, str]] = [("reasoning", thought), ("text", text)]
        return [(kind, piece) for kind, piece in pieces if piece]

    def _add_to_call(self, index: Any, piece: WireCall) -> None:
        self.written += len(piece.name) + len(piece.arguments)
        call = self._open.get(index)
        if call and call.is_repeated_by(piece):
            return
        if not call or call.is_ended_by(piece):
            if len(self._calls) >= MAX_CALLS:
                raise ModelError(f"The reply holds more than {MAX_CALLS} tool calls.")
            call = WireCall()
            self._open[index] = call
            self._calls.append(call)
        call.extend(piece)


def parse_arguments(text: str, truncated: bool = False) -> tuple[dict[str, Any], str | None]:
    """A call's arguments, or {} and what to tell the model. Small typos are repaired; a cut-off text never is."""
    if len(text) > MAX_ARGUMENT_CHARACTERS:
        return {}, f"A call's arguments may have {MAX_ARGUMENT_CHARACTERS:,} characters, so nothing was run."
    with suppress(ValueError, RecursionError, LimitError):
        value = _load_or_repair(text, truncated)
        if isinstance(value, str):  # encoded twice
            value = json.loads(value)
        if isinstance(value, dict):
            return storable_json(value), None
    cause = "are not a valid JSON object"
    if truncated:
        cause = "were cut off at the reply's length limit"
    return {}, f"The arguments {cause}, so nothing was run. They began: {storable(text[:200])}"


def _load_or_repair(text: str, truncated: bool) -> Any:
    try:
        return json.loads(text.strip() or "{}", strict=False)
    except ValueError:
        if truncated or not _is_repairable(text):
            raise
    import json_repair

    return json_repair.loads(text) or None


def _is_repairable(text: str) -> bool:
    """Whether a broken object looks whole, and is small enough to repair."""
    quotes = text.count('"') - text.count('\\"')
    if quotes % 2 or not text.rstrip().endswith("}"):
        return False
    brackets = text.count("{") + text.count("[")
    return len(text) <= _LONGEST_REPAIRED and brackets <= _MOST_BRACKETS_REPAIRED


def _text_in(content: Any) -> str:
    """Content is a string, or a list of parts."""
    if isinstance(content, str):
        return content
    return "".join(part.get("text", "") for part in content)


def _call_piece(given: WireObject) -> WireCall:
    function = given.get("function") or {}
    arguments = function.get("arguments")
    if arguments is None:
        arguments = ""
    elif not isinstance(arguments, str):
        arguments = json.dumps(arguments)
    extra = {name: value for name, value in given.items() if name not in ("index", "id", "function", "type")}
    return WireCall(str(given.get("id") or ""), str(function.get("name") or ""), arguments, extra)


def _size(value: Any) -> int:
    return len(str(value or ""))


def _is_json(text: str) -> bool:
    try:
        json.loads(text, strict=False)
    except (ValueError, RecursionError):
        return False
    return True


def _merge(whole: WireObject, piece: WireObject) -> None:
    """Add a chunk's unknown fields to those so far: strings and lists grow, and other values are replaced."""
    for name, value in piece.items():
        known = whole.get(name)
        if isinstance(value, str) and isinstance(known, str) and name not in _LABELS:
            whole[name] = ""  # so that it grows in place
            known += value
            whole[name] = known
        elif isinstance(value, dict) and isinstance(known, dict):
            _merge(known, value)
        elif isinstance(value, list):
            if not isinstance(known, list):
                whole[name] = []
            _merge_items(whole[name], value)
        elif value is not None:
            whole[name] = value


def _merge_items(items: list[Any], more: list[Any]) -> None:
    for item in more:
        if items and _continues(items[-1], item):
            _merge(items[-1], item)
        else:
            items.append(item)


def _continues(last: Any, item: Any) -> bool:
    """OpenRouter streams one block of reasoning text as many list items with the same index."""
    if not (isinstance(last, dict) and isinstance(item, dict)) or "index" not in item or "data" in item:
        return False
    return (last.get("index"), last.get("type")) == (item["index"], item.get("type"))


def _usage(given: WireObject) -> Usage:
    details = given.get("prompt_tokens_details") or {}
    cached = details.get("cached_tokens") or given.get("cached_tokens") or given.get("prompt_cache_hit_tokens")
    written = details.get("cache_write_tokens") or given.get("cache_creation_input_tokens")
    prompt = int(given.get("prompt_tokens") or 0)
    completion = int(given.get("completion_tokens") or 0)
    return Usage.reported(prompt, completion, int(cached or 0), int(written or 0), _cost(given))


def _cost(usage: WireObject) -> float | None:
    cost = usage.get("cost")
    if not isinstance(cost, int | float):
        return None
    if usage.get("is_byok"):  # OpenRouter's figure is then only its own fee
        cost += (usage.get("cost_details") or {}).get("upstream_inference_cost") or 0
    if not math.isfinite(cost) or cost < 0:
        return None
    return float(cost)
