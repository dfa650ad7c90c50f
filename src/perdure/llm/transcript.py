"""Stored messages in the form that a provider takes."""

from collections.abc import Mapping, Sequence
from typing import Any

from perdure.core.settings.model import ModelChoice

Message = dict[str, Any]
Stored = Mapping[str, Any]
_IMAGE_TOKENS = 1500
_NO_RESULT = "No result was recorded for this call."


def provider_of(model: ModelChoice) -> str:
    """Reasoning goes back only to where it came from."""
    return model.base_url or model.provider


def estimate_tokens(value: Any) -> int:
    """Errs on the high side: three bytes a token holds for code and for CJK, and prose takes fewer tokens."""
    if isinstance(value, str):
        return (len(value) if value.isascii() else len(value.encode(errors="replace"))) // 3 + 1
    if isinstance(value, Mapping):
        return (
            _IMAGE_TOKENS if "image_url" in value or "media_type" in value else 2 + estimate_tokens([*value.values()])
        )
    return sum(map(estimate_tokens, value)) if isinstance(value, list) else 0


def image_bytes(messages: list[Message]) -> int:
    parts = (part for message in messages if isinstance(message["content"], list) for part in message["content"])
    return sum(len(part["image_url"]["url"]) for part in parts if "image_url" in part)


def result_limit(model: ModelChoice) -> int:
    """The most characters of one tool result that the model sees: about a sixth of its context."""
    return max(1000, min(40_000, model.context_window // 2))


def units(rows: Sequence[Stored]) -> list[list[Stored]]:
    """Group each call with its results. A unit is never split."""
    grouped: list[list[Stored]] = []
    for row in rows:
        if row["role"] == "tool" and grouped and grouped[-1][0]["tool_calls"]:
            grouped[-1].append(row)
        else:
            grouped.append([row])
    return grouped


def to_wire(rows: Sequence[Stored], model: ModelChoice, taken: set[str] | None = None) -> list[Message]:
    """A valid conversation, whatever was imported: every call has exactly one result, next to it, and its own id.

    A provider's ids are kept where they can be, since some expect their own back. `taken` holds those sent earlier,
    and grows.
    """
    wire: list[Message] = []
    taken = set() if taken is None else taken
    for first, *results in units(rows):
        if first["role"] == "assistant":
            message = _assistant(first, model.return_reasoning and first["provider"] == provider_of(model))
            wire.append(message)
            by_id = {row["tool_call_id"]: _noted(row["content"], row["note"]) for row in results}
            for position, call in enumerate(message.get("tool_calls", [])):
                result = by_id.get(call["id"], _NO_RESULT)
                if call["id"] in taken:
                    call["id"] = f"call_{first['id']}_{position}"
                taken.add(call["id"])
                wire.append({"role": "tool", "tool_call_id": call["id"], "content": result})
            # Most providers take images only from the user.
            if images := [image for row in results for image in row["images"]]:
                wire.append(_user("Images from the tool results above:", images))
        elif first["role"] == "user":
            wire.append(_user(_noted(first["note"], first["content"]), first["images"]))
        else:
            wire.append(_user(f"[Earlier {first['role']} message]\n{first['content']}", []))
    return wire


def _noted(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))


def _user(text: str, images: list[dict[str, str]]) -> Message:
    parts = [{"type": "image_url", "image_url": {"url": f"data:{i['media_type']};base64,{i['data']}"}} for i in images]
    return {"role": "user", "content": [{"type": "text", "text": text}, *parts] if parts else text}


def _assistant(row: Stored, with_extra: bool) -> Message:
    message = {**(row["extra"] if with_extra else {}), "role": "assistant", "content": row["content"]}
    if row["tool_calls"]:
        message["tool_calls"] = [
            {
                **(call.get("extra", {}) if with_extra else {}),
                "id": call["id"],
                "type": "function",
                "function": {"name": call["name"], "arguments": call["arguments"]},
            }
            for call in row["tool_calls"]
        ]
    elif not row["content"].strip():
        message["content"] = "(no reply)"  # some providers refuse an empty message
    return message
