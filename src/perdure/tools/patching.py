"""Replaces text in a file, forgiving the slips in white space that models make."""

import difflib

from perdure.tools.tool import ToolError


def replace(content: str, old: str, new: str, replace_all: bool) -> str:
    if not old:
        raise ToolError("old_string is empty. Use write_file to make a file.")
    if "\r\n" in content and "\r" not in old + new:
        old, new = old.replace("\n", "\r\n"), new.replace("\n", "\r\n")
    if count := content.count(old):
        _check_unique(count, replace_all)
        return content.replace(old, new)
    lines, wanted = content.splitlines(keepends=True), [line.strip() for line in old.strip("\r\n").splitlines()]
    bare = [line.strip() for line in lines]
    starts: list[int] = []
    for at in range(len(lines) if any(wanted) else 0):
        if (
            bare[at] == wanted[0]
            and bare[at : at + len(wanted)] == wanted
            and at >= (starts or [-len(wanted)])[-1] + len(wanted)
        ):
            starts.append(at)
    if not starts:
        near = difflib.get_close_matches(next(filter(None, wanted), "")[:200], [b[:200] for b in bare[:5000]], n=1)
        raise ToolError("old_string is not in the file." + (f" The nearest line is: {near[0]}" if near else ""))
    _check_unique(len(starts), replace_all)
    for at in reversed(starts):
        last = lines[at + len(wanted) - 1]
        text = _reindent(new.strip("\r\n"), _indent(old.strip("\r\n")), _indent(lines[at]))
        lines[at : at + len(wanted)] = [text + last[len(last.rstrip("\r\n")) :]] if text else []
    return "".join(lines)


def diff(path: str, before: str, after: str) -> str:
    if len(before) + len(after) > 1_000_000:
        return ""
    return "\n".join(difflib.unified_diff(before.splitlines(), after.splitlines(), path, path, lineterm=""))


def _check_unique(count: int, replace_all: bool) -> None:
    if count > 1 and not replace_all:
        raise ToolError(f"old_string is in the file {count} times. Include more of its context, or set replace_all.")


def _indent(text: str) -> str:
    return text[: len(text) - len(text.lstrip(" \t"))]


def _reindent(text: str, given: str, actual: str) -> str:
    lines = text.splitlines(keepends=True)
    return "".join(actual + line[len(given) :] if line.strip() and line.startswith(given) else line for line in lines)
