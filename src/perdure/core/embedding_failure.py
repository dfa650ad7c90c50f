"""The note in which a worker says why it has no embedding model, for `doctor` to read."""

import json
from contextlib import suppress
from pathlib import Path

from perdure.core.home import Home, read_json, write_private


def _note(home: Home) -> Path:
    return home.run / "embeddings.json"


def record(home: Home, label: str, reason: str) -> None:
    with suppress(OSError):
        write_private(_note(home), json.dumps({label: reason}))


def clear(home: Home) -> None:
    _note(home).unlink(missing_ok=True)


def last(home: Home, label: str) -> str:
    return str(read_json(_note(home)).get(label, ""))
