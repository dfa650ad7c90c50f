"""Reads and writes sessions as JSON Lines."""

import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from perdure.core.errors import UsageError
from perdure.core.history import PastMessage, number_repeats
from perdure.core.json_lines import read_objects
from perdure.core.settings import describe

_PART_MESSAGES = 2000
_PART_BYTES = 8_000_000


def parts_to_import(path: Path) -> list[list[dict[str, Any]]]:
    """A file's messages in parts that fit a request. The whole file is checked before any of it is sent."""
    parts: list[list[dict[str, Any]]] = []
    seen, named, size = Counter[int](), dict[tuple[str, str], tuple[int, int]](), 0
    for line, given in read_objects(path):
        try:
            message = PastMessage.model_validate(given)
        except ValidationError as error:
            raise UsageError(f"{path}, line {line}: {describe(error)}. Nothing was imported.") from None
        if message.id:
            first, content = named.setdefault((message.session, message.id), (line, hash(message.content)))
            if content != hash(message.content):
                raise UsageError(f"{path}, line {line}: line {first} has the same id. Nothing was imported.")
        number_repeats(message, seen)
        plain = message.model_dump(mode="python", exclude_defaults=True) | {
            "time": message.time and message.time.isoformat()
        }
        weight = len(json.dumps(plain))
        if not parts or len(parts[-1]) >= _PART_MESSAGES or size + weight > _PART_BYTES:
            parts.append([])
            size = 0
        parts[-1].append(plain)
        size += weight
    return parts


def exported(session: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for number, message in enumerate(session["messages"]):
        optional = {name: message[name] for name in ("name", "tool_call_id")} | {
            "id": message["external_id"],
            "tool_calls": [{key: call[key] for key in ("id", "name", "arguments")} for call in message["tool_calls"]],
            "title": "" if number else session["title"],
        }
        line = {
            "session": session["id"],
            "role": message["role"],
            "content": message["content"],
            "time": message["created_at"],
        }
        yield line | {name: value for name, value in optional.items() if value}
