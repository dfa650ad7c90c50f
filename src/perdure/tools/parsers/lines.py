"""Some of a text file's lines."""

import io
import re
from dataclasses import dataclass

from perdure.core.secrets import REDACTED
from perdure.core.text import decode, storable
from perdure.tools.editing.text_files import TextFile
from perdure.tools.parsers import notebooks
from perdure.tools.tool import ToolError

_KEY_LINES = 130  # of the longest private key
_OPEN_KEY = re.compile(r"BEGIN [A-Z ]{0,20}PRIVATE KEY-----\n(?:[ \t]*[A-Za-z0-9+/=]+\n)*\Z")
_KEY_LINE = re.compile(r"[ \t]*[A-Za-z0-9+/=]+")


@dataclass(frozen=True)
class Window:
    lines: list[str]
    total: int
    is_notebook: bool


def window(path: str, content: bytes, first: int, limit: int, room: int) -> Window:
    """Up to `limit` whole lines that fit in `room` characters. The first is given even if it does not fit."""
    text = decode(content)
    cells = notebooks.as_text(text) if notebooks.is_notebook(path) else None
    if cells is not None:
        text = cells
    every = text.removesuffix("\n").split("\n") if text else []
    _blank_rest_of_key(every, first - 1)
    kept: list[str] = []
    for line in every[first - 1 : first - 1 + limit]:
        room -= len(line) + 1
        if kept and room < 0:
            break
        kept.append(line)
    return Window(kept, len(every), cells is not None)


def _blank_rest_of_key(lines: list[str], start: int) -> None:
    """Redaction knows a private key by its first line, which a page that starts inside one does not have."""
    before = "".join(f"{line}\n" for line in lines[max(start - _KEY_LINES, 0) : start])
    if not _OPEN_KEY.search(before):
        return
    while start < len(lines) and _KEY_LINE.fullmatch(lines[start]):
        lines[start] = REDACTED
        start += 1


def exact(path: str, content: bytes, first: int, limit: int | None) -> tuple[str, int]:
    """For a script, which may write them back: each line has its own end. Returns also how many the file has."""
    text = TextFile.parse(content).text
    if storable(text) != text:
        raise ToolError(f"{path} holds bytes that are not text. Read it with Python's open().")
    every = io.StringIO(text, newline="").readlines()
    return "".join(every[first - 1 :][:limit]), len(every)
