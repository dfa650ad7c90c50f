"""How a reply's reasoning and signatures are kept in its row, and where they may be handed back.

A row's `content` and `tool_calls` suit every protocol. `extra` has the provider's further fields and, under "_parts",
the reply's parts in their order. `provider` says where they came from.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from perdure.core.settings.model import ModelChoice
from perdure.llm.repair import INLINE_TAG
from perdure.llm.stream import FIELD, REASONING_FIELDS
from perdure.llm.types import AssistantMessage, Part, Reasoning, Text, ToolCall
from perdure.schemas.messages import StoredMessage

_PARTS = "_parts"
_ID_FOR_ALL = re.compile(r"[A-Za-z0-9_-]{1,40}")
_ID_FOR_CHAT = re.compile(r"[\w.:-]{1,128}")


@dataclass(frozen=True)
class Origin:
    """A model, and a digest of what came before the messages: the system prompt, the tools and any summary."""

    model: ModelChoice
    prefix: str

    @property
    def source(self) -> str:
        return f"{self.model.protocol} {self.model.base_url} {self.model.name}"

    @property
    def stamp(self) -> str:
        return f"{self.source} {self.prefix}"

    @property
    def binds_to_prefix(self) -> bool:
        """Claude's signatures hold only after the same prefix. Those of Gemini and Responses hold after any."""
        if self.model.protocol == "chat":
            return "gemini" not in self.model.name.lower()
        return self.model.protocol == "messages"


def fits(call_id: str, origin: Origin | None) -> bool:
    """Whether a protocol takes this id. Kimi's own, such as functions.terminal:0, are refused by the others."""
    if origin is None:
        return True
    is_lenient = origin.model.protocol == "chat" and origin.model.provider != "openai"
    return bool((_ID_FOR_CHAT if is_lenient else _ID_FOR_ALL).fullmatch(call_id))


def extra_of(message: AssistantMessage) -> dict[str, Any]:
    """For the row's `extra`. Text and calls are only pointed to, since the row has them already."""
    if not message.has_reasoning:
        return {}
    layout: list[dict[str, Any]] = []
    for part in message.parts:
        if isinstance(part, Reasoning):
            layout.append({"reasoning": part.text, "opaque": part.opaque})
        elif isinstance(part, Text):
            layout.append({"characters": len(part.text), "opaque": part.opaque})
        else:
            layout.append({"opaque": part.opaque})
    return message.opaque | {_PARTS: layout}


def read(row: StoredMessage, call_ids: Sequence[str], origin: Origin | None) -> AssistantMessage:
    """A row's message, with as much of its reasoning as is valid for `origin`."""
    calls = [
        ToolCall(call_id, call["name"], call["arguments"])
        for call_id, call in zip(call_ids, row["tool_calls"], strict=True)
    ]
    plain = AssistantMessage([Text(row["content"]), *calls])
    if origin is None or not origin.model.return_reasoning:
        return plain
    stamp = row["provider"] or ""
    # 0.1.0 spoke only chat completions, and noted only the address.
    is_older = origin.model.protocol == "chat" and stamp == (origin.model.base_url or origin.model.provider)
    if not is_older and stamp.rpartition(" ")[0] != origin.source:
        return plain
    whole = _whole(row, calls)
    if is_older or stamp == origin.stamp or not origin.binds_to_prefix:
        return whole
    unsigned = [part for part in whole.parts if _is_unsigned(part)]
    return AssistantMessage([*unsigned, *plain.parts])


def reasoning_of(row: StoredMessage) -> str:
    """The readable reasoning, whichever protocol it came over."""
    calls = [ToolCall("", "", "") for _ in row["tool_calls"]]
    thoughts = (part.text for part in _whole(row, calls).parts if isinstance(part, Reasoning))
    return "\n\n".join(dict.fromkeys(filter(None, thoughts)))


def _is_unsigned(part: Part) -> bool:
    return isinstance(part, Reasoning) and (INLINE_TAG in part.opaque or part.opaque.get(FIELD) == "reasoning_content")


def _whole(row: StoredMessage, calls: list[ToolCall]) -> AssistantMessage:
    fields = dict(row["extra"])
    if _PARTS not in fields:
        return _from_chat_fields(row, calls, fields)
    text: str = row["content"]
    waiting = iter(calls)
    parts: list[Part] = []
    for entry in fields.pop(_PARTS):
        if "reasoning" in entry:
            parts.append(Reasoning(entry["reasoning"], entry["opaque"]))
        elif "characters" in entry:
            parts.append(Text(text[: entry["characters"]], entry["opaque"]))
            text = text[entry["characters"] :]
        elif call := next(waiting, None):
            parts.append(replace(call, opaque=entry["opaque"]))
    rest = [Text(text)] if text else []
    return AssistantMessage([*parts, *rest, *waiting], fields)


def _from_chat_fields(row: StoredMessage, calls: list[ToolCall], fields: dict[str, Any]) -> AssistantMessage:
    """A row of 0.1.0, which kept the fields of chat completions as they came."""
    names = [name for name in REASONING_FIELDS if isinstance(fields.get(name), str)]
    thoughts = [Reasoning(fields.pop(name), {FIELD: name}) for name in names]
    signed = [
        replace(call, opaque=stored.get("extra", {})) for call, stored in zip(calls, row["tool_calls"], strict=True)
    ]
    return AssistantMessage([*thoughts, Text(row["content"]), *signed], fields)
