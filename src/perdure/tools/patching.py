"""Replaces text in a file, forgiving the slips in white space that models make."""

import difflib
from collections import Counter
from itertools import accumulate, pairwise

from perdure.backends.files import MAX_FILE_BYTES
from perdure.tools.tool import ToolError

_LONGEST_COMPARED = 1_000_000
_MOST_WORK = 20_000_000


def replace(content: str, old: str, new: str, replace_all: bool) -> str:
    if not old:
        raise ToolError("old_string is empty. Use write_file to make a file.")
    if "\r\n" in content and "\r" not in old + new:
        old, new = old.replace("\n", "\r\n"), new.replace("\n", "\r\n")
    if count := content.count(old):
        _check(count, replace_all, new)
        return content.replace(old, new)
    lines, wanted = content.splitlines(keepends=True), [line.strip() for line in old.strip("\r\n").splitlines()]
    bare = [line.strip() for line in lines]
    starts = _starts(bare, wanted) if any(wanted) else []
    if not starts:
        near = difflib.get_close_matches(next(filter(None, wanted), "")[:200], [b[:200] for b in bare[:5000]], n=1)
        raise ToolError("old_string is not in the file." + (f" The nearest line is: {near[0]}" if near else ""))
    _check(len(starts), replace_all, new)
    for at in reversed(starts):
        last = lines[at + len(wanted) - 1]
        text = _reindent(new.strip("\r\n"), _indent(old.strip("\r\n")), _indent(lines[at]))
        lines[at : at + len(wanted)] = [text + last[len(last.rstrip("\r\n")) :]] if text else []
    return "".join(lines)


def diff(path: str, before: str, after: str) -> str:
    too_large = "" if before == after else "[The differences are too large to show.]"
    if len(before) + len(after) > _LONGEST_COMPARED:
        return too_large
    old, new = before.splitlines(), after.splitlines()
    if _work(old, new) > _MOST_WORK:
        return too_large
    return "\n".join(difflib.unified_diff(old, new, path, path, lineterm=""))


def _work(old: list[str], new: list[str]) -> int:
    """For each run of common lines, difflib visits every pair of equal lines, but for those that make up 1%."""
    counts, neighbours = Counter(new), set(pairwise(new))
    runs = 1 + sum(pair[1] in counts and pair not in neighbours for pair in pairwise(old))
    return runs * (len(old) + sum(counts[line] for line in old if counts[line] <= len(new) // 100 + 1))


def _starts(lines: list[str], wanted: list[str]) -> list[int]:
    """The numbers of the lines at which `wanted` stands. Searching one text keeps this linear."""
    text, target = ("".join(f"\r{line}\n" for line in each) for each in (lines, wanted))
    gaps = (between.count("\n") + len(wanted) for between in text.split(target)[:-1])
    return [end - len(wanted) for end in accumulate(gaps)]


def _check(count: int, replace_all: bool, new: str) -> None:
    if count > 1 and not replace_all:
        raise ToolError(f"old_string is in the file {count} times. Include more of its context, or set replace_all.")
    if count * len(new) > MAX_FILE_BYTES:
        raise ToolError(f"The file would grow past {MAX_FILE_BYTES:,} bytes.")


def _indent(text: str) -> str:
    return text[: len(text) - len(text.lstrip(" \t"))]


def _reindent(text: str, given: str, actual: str) -> str:
    lines = text.splitlines(keepends=True)
    return "".join(actual + line[len(given) :] if line.strip() and line.startswith(given) else line for line in lines)
