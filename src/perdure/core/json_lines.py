"""Reads files of JSON objects, one a line."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from perdure.core.errors import UsageError
from perdure.core.text import read_blocks, typos_in

MAX_FILE_BYTES = 1_000_000_000
_MOST_PROBLEMS = 1000
_BETWEEN = re.compile(r"[\s,\[\]\ufeff\x1a]*")


def read_objects(path: Path, problems: list[str] | None = None) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each object with the number of its line. Objects that span lines, or stand in one array, read the same.

    A line that cannot be read is an error; or, given `problems`, is noted there and passed over.
    """
    blocks = read_blocks(path, MAX_FILE_BYTES)
    decoder = json.JSONDecoder(strict=False)
    text = ""
    at = 0
    line = 1
    counted = 0
    while gap := _BETWEEN.match(text, at):
        at = gap.end()
        line += text.count("\n", counted, at)
        counted = at
        try:
            value, at = decoder.raw_decode(text, at)
        except (ValueError, RecursionError) as error:
            if _ran_out(error) and (more := next(blocks, None)) is not None:
                text = text[at:] + more
                at = 0
                counted = 0
                continue
            if at == len(text):
                return
            problem = _syntax_problem(error, text[at : at + 10_000])
        else:
            if isinstance(value, dict):
                yield line, {name.strip().lower(): item for name, item in value.items()}
                continue
            problem = "expected an object in braces"
        if problems is None or len(problems) >= _MOST_PROBLEMS:
            raise UsageError(f"{path}, line {line}: {problem}.")
        problems.append(f"line {line}: {problem}")
        at = _end_of_line(text, counted)


def _ran_out(error: Exception) -> bool:
    """Whether the text ended inside a value, which the next block may complete."""
    if not isinstance(error, json.JSONDecodeError):
        return False
    return error.pos == len(error.doc) or "Unterminated" in error.msg


def _syntax_problem(error: Exception, text: str) -> str:
    """Why the value at the start of `text` cannot be read."""
    cause = getattr(error, "msg", "too large or too deep")
    problem = f"not valid JSON ({cause})"
    first_line = text.partition("\n")[0]
    if typos := typos_in(first_line):
        _, advice = typos[0]
        return f"{problem}: it {advice}"
    if first_line.startswith(("#", "//")):
        return f"{problem}: it is a comment, which JSON does not allow; remove it"
    if re.search(r",\s*[}\]]", first_line):
        return f"{problem}: check for a comma before a closing bracket"
    return problem


def _end_of_line(text: str, start: int) -> int:
    end = text.find("\n", start)
    return end if end >= 0 else len(text)
