"""Replaces text in a file, forgiving the mistakes in white space that models make."""

import difflib
import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate, pairwise

from perdure.backends.files import MAX_FILE_BYTES
from perdure.tools.editing import indentation, line_ends
from perdure.tools.tool import ToolError

_LONGEST_COMPARED = 1_000_000
_MOST_WORK = 20_000_000
_LONGEST_LINE = 1000  # how far to look for the end of the line that a match is in
TOO_LARGE = "[The differences are too large to show.]"


@dataclass(frozen=True)
class Change:
    """One replacement. Its offsets and its text are those of the content with plain newlines."""

    start: int
    end: int
    text: str


def replace(content: str, old: str, new: str, replace_all: bool) -> str:
    """Replace `old` and nothing around it. The new text gets the line ends of the text that it replaces."""
    if not old:
        raise ToolError("old_string is empty. Use write_file to make a file.")
    if old in content and ("\r" not in content + new or _is_about_line_ends(old, new)):
        _check(content.count(old), replace_all, new)
        return content.replace(old, new)
    plain = line_ends.unify(content)
    old = line_ends.unify(old)
    new = new.replace("\r\n", "\n")
    if count := plain.count(old):
        _check(count, replace_all, new)
        return _apply(content, _exact_changes(plain, old, new))
    return _apply(content, _line_changes(plain, old, new, replace_all))


def _is_about_line_ends(old: str, new: str) -> bool:
    has_lone_return = "\r" in old.replace("\r\n", "")
    return has_lone_return or ("\r" in old and line_ends.unify(old) == line_ends.unify(new))


def _exact_changes(plain: str, old: str, new: str) -> Iterator[Change]:
    start = plain.find(old)
    while start >= 0:
        yield Change(start, start + len(old), new)
        start = plain.find(old, start + len(old))


def _line_changes(plain: str, old: str, new: str, replace_all: bool) -> Iterator[Change]:
    """Match whole lines, whatever the white space around each."""
    lines = plain.split("\n")
    old_lines = old.strip("\n").split("\n")
    new_lines = new.strip("\n").split("\n")
    bare = [line.strip() for line in lines]
    wanted = [line.strip() for line in old_lines]
    starts = _starts(bare, wanted)
    if not starts:
        raise _not_found(bare, wanted)
    _check(len(starts), replace_all, new)
    offsets = [0, *accumulate(len(line) + 1 for line in lines)]
    for first in starts:
        after = first + len(wanted)
        text = "\n".join(indentation.adapt(old_lines, lines[first:after], new_lines))
        end = offsets[after]
        if text:  # the last line's end stays, unless no line is left for it
            end -= 1
        yield Change(offsets[first], end, text)


def _not_found(lines: list[str], wanted: list[str]) -> ToolError:
    first_wanted = next(filter(None, wanted), "")[:200]
    candidates = [line[:200] for line in lines[:5000]]
    message = "old_string is not in the file."
    if near := difflib.get_close_matches(first_wanted, candidates, n=1):
        message += f" The nearest line is: {near[0]}"
    return ToolError(message)


def _apply(content: str, changes: Iterable[Change]) -> str:
    # Where each CRLF is in the plain text. Past each one, an offset in the content is one greater.
    pairs = [found.start() - number for number, found in enumerate(re.finditer("\r\n", content))]
    usual_end = "".join(line_ends.used_in(content)[:1])
    pieces = []
    copied = 0
    for change in changes:
        start = change.start + bisect_left(pairs, change.start)
        end = change.end + bisect_left(pairs, change.end)
        replaced = content[start:end]
        if not line_ends.LINE_END.search(replaced):
            next_end = line_ends.LINE_END.search(content[end : end + _LONGEST_LINE].removesuffix("\r"))
            replaced = next_end[0] if next_end else usual_end
        pieces += [content[copied:start], line_ends.restore(change.text, replaced)]
        copied = end
    return "".join(pieces) + content[copied:]


def diff(path: str, before: str, after: str) -> str:
    """A unified diff, or TOO_LARGE if making one would take too long."""
    if before == after:
        return ""
    if len(before) + len(after) > _LONGEST_COMPARED:
        return TOO_LARGE
    old = before.splitlines()
    new = after.splitlines()
    if _work(old, new) > _MOST_WORK:
        return TOO_LARGE
    return "\n".join(difflib.unified_diff(old, new, path, path, lineterm=""))


def _work(old: list[str], new: list[str]) -> int:
    """Estimate difflib's steps. For each common run, it visits all pairs of equal lines but those that make up 1%."""
    counts = Counter(new)
    neighbours = set(pairwise(new))
    runs = 1 + sum(pair[1] in counts and pair not in neighbours for pair in pairwise(old))
    return runs * (len(old) + sum(counts[line] for line in old if counts[line] <= len(new) // 100 + 1))


def _starts(lines: list[str], wanted: list[str]) -> list[int]:
    """The numbers of the lines at which `wanted` stands. Searching one text keeps this linear."""
    if not any(wanted):
        return []
    text = "".join(f"\r{line}\n" for line in lines)
    target = "".join(f"\r{line}\n" for line in wanted)
    gaps = (between.count("\n") + len(wanted) for between in text.split(target)[:-1])
    return [end - len(wanted) for end in accumulate(gaps)]


def _check(count: int, replace_all: bool, new: str) -> None:
    if count > 1 and not replace_all:
        raise ToolError(f"old_string is in the file {count} times. Include more of its context, or set replace_all.")
    if count * len(new) > MAX_FILE_BYTES:
        raise ToolError(f"The file would grow past {MAX_FILE_BYTES:,} bytes.")
