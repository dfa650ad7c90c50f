"""Reads and writes sessions as JSON Lines."""

import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import Any

from pydantic import ValidationError
from pydantic_core import to_jsonable_python

from perdure.core.errors import UsageError
from perdure.core.json_lines import read_objects
from perdure.core.settings import describe
from perdure.schemas.history import PastMessage, number_repeats
from perdure.schemas.sessions import SessionDetail

Line = dict[str, Any]  # a PastMessage as JSON
_PART_MESSAGES = 2000
_PART_BYTES = 8_000_000


def parts_to_import(path: Path) -> Iterator[list[Line]]:
    """A file's messages in parts that fit a request. The whole file is checked before the first is given."""
    with SpooledTemporaryFile(10 * _PART_BYTES, "w+") as checked:
        for message in _messages(path):
            checked.write(json.dumps(message) + "\n")
        checked.seek(0)
        part: list[Line] = []
        size = 0
        for line in checked:
            if part and (len(part) >= _PART_MESSAGES or size + len(line) > _PART_BYTES):
                yield part
                part = []
                size = 0
            part.append(json.loads(line))
            size += len(line)
        if part:
            yield part


def _messages(path: Path) -> Iterator[Line]:
    seen = Counter[int]()
    named = dict[tuple[str, str], tuple[int, int]]()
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
        yield message.model_dump(mode="python", exclude_defaults=True) | {
            "time": message.time and message.time.isoformat()
        }


def exported(session: SessionDetail) -> Iterator[Line]:
    for number, message in enumerate(session.messages):
        required = {
            "session": session.id,
            "role": message.role,
            "content": message.content,
            "time": to_jsonable_python(message.created_at),
        }
        optional = {
            "name": message.name,
            "tool_call_id": message.tool_call_id,
            "id": message.external_id,
            "tool_calls": message.tool_calls,
            "title": "" if number else session.title,
        }
        yield required | {name: value for name, value in optional.items() if value}
