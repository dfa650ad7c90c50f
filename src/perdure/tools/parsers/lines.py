"""Some of a text file's lines."""

import io

from perdure.core.text import decode, storable
from perdure.tools.editing.text_files import TextFile
from perdure.tools.tool import ToolError


def page(content: bytes, first: int, limit: int) -> tuple[str, int]:
    """The text for a model to read, and how many lines the file has."""
    lines = decode(content).removesuffix("\n").split("\n")
    return "\n".join(lines[first - 1 : first - 1 + limit]), len(lines)


def exact(path: str, content: bytes, first: int, limit: int | None) -> str:
    """For a script, which may write them back: each line has its own end, and nothing is added."""
    text = TextFile.parse(content).text
    if storable(text) != text:
        raise ToolError(f"{path} holds bytes that are not text. Read it with Python's open().")
    lines = io.StringIO(text, newline="").readlines()[first - 1 :]
    return "".join(lines[:limit])
