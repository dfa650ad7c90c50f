"""A page of a text file for a model: whole lines that fit its room, and the way to the rest."""

from dataclasses import dataclass

from perdure.runtime.process import Runtime
from perdure.tools.isolation.parsing import parse_text
from perdure.tools.parsers import lines
from perdure.tools.tool import ToolError

_FOR_REMARKS = 300
_LEAST_ROOM = 200
_NOTEBOOK = (
    "[A notebook, shown as cells; the file is JSON. patch edits a cell's source as shown here. "
    "Add or remove cells with a script.]"
)


@dataclass(frozen=True)
class Span:
    """The part of a file that is asked for. Lines and columns count from 1."""

    first: int
    limit: int
    column: int = 1


@dataclass(frozen=True)
class Page:
    text: str
    is_whole: bool


async def page(runtime: Runtime, path: str, content: bytes, span: Span, room: int) -> Page:
    room = max(room - _FOR_REMARKS, _LEAST_ROOM)
    window = await parse_text(runtime, path, lines.window, path, content, span.first, span.limit, room)
    if not window.total:
        return Page("[The file is empty.]", is_whole=True)
    if not window.lines:
        raise ToolError(f"Line {span.first} is past the end of {path}, whose last line is {window.total}.")
    if span.column > 1 or len(window.lines[0]) > room:
        shown = _part_of_line(runtime.secrets.redact(window.lines[0]), span, room, window.total)
    else:
        shown = _whole_lines(window, span.first)
    if window.is_notebook:
        return Page(f"{_NOTEBOOK}\n{shown.text}", shown.is_whole)
    return shown


def _whole_lines(window: lines.Window, first: int) -> Page:
    text = "\n".join(window.lines)
    if len(window.lines) == window.total:
        return Page(text or "[The file has one empty line.]", is_whole=True)
    last = first + len(window.lines) - 1
    return Page(f"{text}\n[Lines {first} to {last} of {window.total}.{_after(last, window.total)}]", is_whole=False)


def _part_of_line(line: str, span: Span, room: int, total: int) -> Page:
    if span.column > len(line):
        raise ToolError(f"Column {span.column} is past the end of line {span.first}, which has {len(line)} characters.")
    end = min(len(line), span.column - 1 + room)
    place = f"Line {span.first} of {total}, characters {span.column} to {end} of {len(line)}."
    if end < len(line):
        onward = f" For more, read_file with offset={span.first}, column={end + 1}."
    else:
        onward = _after(span.first, total)
    return Page(f"{line[span.column - 1 : end]}\n[{place}{onward}]", is_whole=False)


def _after(last: int, total: int) -> str:
    return f" For more, read_file with offset={last + 1}." if last < total else ""
