"""The note in which a worker says why it has no embedding model, for `doctor` to read."""

import json
from contextlib import suppress
from pathlib import Path

from perdure.core.home import Home, read_json, write_private


def _note(home: Home) -> Path:
    return home.run / "embeddings.json"


def record(home: Home, label: str, reason: str) -> None:
    with suppress(OSError):
        write_private(_note(home), json.dumps(read_json(_note(home)) | {label: reason}))


def clear(home: Home, label: str) -> None:
    if last(home, label):
        record(home, label, "")


def last(home: Home, label: str) -> str:
    return str(read_json(_note(home)).get(label, ""))
