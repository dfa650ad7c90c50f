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
        line = line + text.count("\n", counted, at)
        counted = at
        try:
            value, at = decoder.raw_decode(text, at)
            problem = None if isinstance(value, dict) else "expected an object in braces"
        except (ValueError, RecursionError) as error:
            if _ran_out(error) and (more := next(blocks, None)) is not None:
                text = text[at:] + more
                at = 0
                counted = 0
                continue
            if at == len(text):
                return
            problem = f"not valid JSON ({getattr(error, 'msg', 'too large or too deep')})"
            problem += "".join(f": it {slip}" for _, slip in typos_in(text[at : at + 10_000].partition("\n")[0])[:1])
        if not problem:
            yield line, {name.strip().lower(): item for name, item in value.items()}
        elif problems is None or len(problems) >= _MOST_PROBLEMS:
            raise UsageError(f"{path}, line {line}: {problem}.")
        else:
            problems.append(f"line {line}: {problem}")
            at = text.find("\n", counted) % (len(text) + 1)


def _ran_out(error: Exception) -> bool:
    return isinstance(error, json.JSONDecodeError) and (error.pos == len(error.doc) or "Unterminated" in error.msg)
