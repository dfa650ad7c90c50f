"""Reads the text of a PDF, Word, Excel or PowerPoint file."""

import csv
import io
from collections.abc import Iterable, Iterator
from datetime import datetime, time
from typing import Any

from perdure.core.errors import PerdureError, require_extra
from perdure.core.media import office_kind
from perdure.tools.parsers.pdf import pdf_text
from perdure.tools.tool import ToolError

MAX_CHARACTERS = 2_000_000
_MOST_PAGES = 200
_BEGINNING_CHARACTERS = 30_000
_BEGINNING_PAGES = 20


def text_of(content: bytes, most_characters: int = MAX_CHARACTERS, most_pages: int = _MOST_PAGES) -> str:
    kind = office_kind(content)
    if not kind:
        lines: Iterable[str] = pdf_text(content, 1, most_pages, "For more, read_pdf with").split("\n")
    else:
        lines = {"word": _word, "xl": _excel, "ppt": _powerpoint}[kind](io.BytesIO(content))
    kept = []
    room = most_characters
    try:
        for line in lines:
            kept.append(line[:room])
            room -= len(line) + 1
            if room < 0:
                kept.append(f"[The document goes on. These are its first {most_characters:,} characters.]")
                break
    except (PerdureError, MemoryError):
        raise
    except Exception as error:  # a damaged file fails in the ZIP reader, the XML parser or the library
        raise ToolError(f"This is not a readable Office file ({type(error).__name__}).") from None
    return "\n".join(kept)


def beginning(content: bytes) -> str:
    """As much as travels in a message."""
    return text_of(content, _BEGINNING_CHARACTERS, _BEGINNING_PAGES)


def _word(file: io.BytesIO) -> Iterator[str]:
    document = require_extra("docx", "office").Document(file)
    for block in document.iter_inner_content():
        if hasattr(block, "rows"):
            yield from _table(block)
        # Its own `text` leaves out what was inserted while changes were tracked.
        elif text := "".join(run.text for run in block._element.xpath(".//w:r[not(ancestor::w:moveFrom)]")):
            style = block.style.name if block.style else ""
            yield f"# {text}" if style.startswith(("Heading", "Title")) else text


def _excel(file: io.BytesIO) -> Iterator[str]:
    """A formula stands for its result where the program that wrote the file has not computed one."""
    load = require_extra("openpyxl", "office").load_workbook
    values = load(file, read_only=True, data_only=True)
    formulas = load(io.BytesIO(file.getvalue()), read_only=True)
    for sheet, written in zip(values.worksheets, formulas.worksheets, strict=True):
        yield f"[Sheet {sheet.title}]"
        sheet.reset_dimensions()  # many programs state a wrong size
        written.reset_dimensions()
        for row, written_row in zip(sheet.values, written.values, strict=True):
            cells = [formula if value is None else value for value, formula in zip(row, written_row, strict=True)]
            while cells and cells[-1] is None:
                cells.pop()
            if cells:
                yield _row(map(_as_shown, cells))


def _as_shown(cell: object) -> object:
    return cell.date() if isinstance(cell, datetime) and cell.time() == time() else cell


def _powerpoint(file: io.BytesIO) -> Iterator[str]:
    for number, slide in enumerate(require_extra("pptx", "office").Presentation(file).slides, 1):
        yield f"[Slide {number}]"
        yield from _shapes(slide.shapes)
        notes = slide.has_notes_slide and slide.notes_slide.notes_text_frame
        if notes and notes.text:
            yield f"Notes: {notes.text}"


def _shapes(shapes: Any) -> Iterator[str]:
    for shape in shapes:
        if hasattr(shape, "shapes"):
            yield from _shapes(shape.shapes)
        elif getattr(shape, "has_table", False):
            yield from _table(shape.table)
        elif shape.has_text_frame and shape.text_frame.text:
            yield shape.text_frame.text.replace("\v", "\n")


def _table(table: Any) -> Iterator[str]:
    for row in table.rows:
        yield _row(cell.text for cell in row.cells)


def _row(cells: Iterable[object]) -> str:
    line = io.StringIO()
    csv.writer(line).writerow(cells)
    return line.getvalue().removesuffix("\r\n")
