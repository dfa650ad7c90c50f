"""A Jupyter notebook as its cells, to read and to patch."""

import json
import re
from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel, ValidationError

from perdure.core.text import clip, storable, without_colours
from perdure.tools.editing import patching
from perdure.tools.tool import ToolError

Lines = str | list[str]

_LONGEST_OUTPUT = 4000
_BASE64 = re.compile(r"(?<=;base64,)[A-Za-z0-9+/=]{100,}")
_CELL_HEADING = re.compile(r"^\[Cell \d+, \w+\]$", re.M)
_SOURCE_KEY = re.compile(r'"source"\s*:\s*')
_PIECE_OF_JSON = re.compile(r'"\w+"\s*:|\\n"|^\s*".*",?\s*$')
_BETWEEN_CELLS = "\n\0\n"  # no argument can hold a NUL, so no match spans two cells


class Output(BaseModel):
    text: Lines = ""
    data: dict[str, Any] = {}
    ename: str = ""
    evalue: str = ""
    traceback: list[str] = []


class Cell(BaseModel):
    cell_type: str
    source: Lines
    outputs: list[Output] = []


class Notebook(BaseModel):
    cells: list[Cell]


def is_notebook(path: str) -> bool:
    return path.lower().endswith(".ipynb")


def _cells(text: str) -> list[Cell]:
    try:
        return Notebook.model_validate_json(text).cells
    except ValidationError:
        return []


def as_text(text: str) -> str | None:
    """None for a file that has no cells to show, which is then read as it is."""
    parts = []
    for number, cell in enumerate(_cells(text), 1):
        parts += [f"[Cell {number}, {cell.cell_type}]", "".join(cell.source)]
        if outputs := "\n".join(filter(None, map(_output_text, cell.outputs))):
            parts += [f"[Output of cell {number}]", outputs]
    return storable(_without_base64("\n".join(parts))) or None


def _output_text(output: Output) -> str:
    parts = ["".join(output.text), "\n".join(output.traceback)]
    if output.ename and not output.traceback:
        parts.append(f"{output.ename}: {output.evalue}")
    readable = next((kind for kind in ("text/markdown", "text/plain") if kind in output.data), None)
    if readable and isinstance(output.data[readable], str | list):
        parts.append("".join(map(str, output.data[readable])))
    parts += [f"[{kind}, not shown]" for kind in output.data if not (readable and kind.startswith("text/"))]
    text = _without_base64(without_colours("\n".join(part.rstrip("\n") for part in parts if part)))
    return clip(text, _LONGEST_OUTPUT, "; a script can read them from the file's JSON")


def _without_base64(text: str) -> str:
    return _BASE64.sub("[not shown]", text)


def refuse_view(content: str) -> None:
    """What `as_text` gave is not what the file holds."""
    if _CELL_HEADING.search(content):
        raise ToolError(
            "A notebook is JSON, and this is read_file's view of its cells. Nothing was written. "
            "Use patch to change a cell, or write the whole JSON."
        )


def patched(text: str, old: str, new: str, replace_all: bool) -> str | None:
    """The notebook with `old` replaced in its cells' source. None if the patch is meant for the JSON itself."""
    cells = _cells(text)
    if not cells:
        return None
    sources = ["".join(cell.source) for cell in cells]
    joined = _BETWEEN_CELLS.join(sources)
    if "\0" in "".join(sources) or (old not in joined and _PIECE_OF_JSON.search(old) and old in text):
        return None
    if _CELL_HEADING.search(new):
        raise ToolError("Headings such as [Cell 1, code] are not in the file. Add or remove cells with a script.")
    try:
        changed = re.split(r"\n?\0\n?", patching.replace(joined, old, new, replace_all))
    except ToolError as error:
        raise ToolError(f"In a notebook, patch looks in each cell's source, not in outputs. {error}") from None
    pieces = []
    copied = 0
    for (start, end), before, after in zip(_source_spans(text, cells), sources, changed, strict=True):
        if before != after:
            pieces += [text[copied:start], _saved_like(text[start:end], after)]
            copied = end
    return "".join(pieces) + text[copied:]


def _source_spans(text: str, cells: list[Cell]) -> Iterator[tuple[int, int]]:
    """Where each cell's source stands in the JSON. Metadata and outputs may have keys of that name too."""
    decoder = json.JSONDecoder()
    keys = _SOURCE_KEY.finditer(text)
    for cell in cells:
        for key in keys:
            value, end = decoder.raw_decode(text, key.end())
            if value == cell.source:
                yield key.end(), end
                break


def _saved_like(saved: str, source: str) -> str:
    """A source as JSON, laid out like the one that it replaces."""
    is_escaped = saved.isascii() and "\\u" in saved
    if saved.startswith('"'):
        return json.dumps(source, ensure_ascii=is_escaped)
    lines = [json.dumps(line, ensure_ascii=is_escaped) for line in re.findall(r"[^\n]*\n|[^\n]+", source)]
    if not lines:
        return "[]"
    inside = saved[1:-1]
    opening = inside.removesuffix(inside.lstrip())
    closing = inside.removeprefix(inside.rstrip())
    separator = f",{opening or ' '}"
    return f"[{opening}{separator.join(lines)}{closing}]"
