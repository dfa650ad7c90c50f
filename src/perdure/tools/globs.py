"""Globs, as models write them."""

import re

from perdure.tools.tool import ToolError

_MOST_ALTERNATIVES = 256
_INNERMOST_BRACES = re.compile(r"\{([^{}]*)\}")
_TOKEN = re.compile(r"(?<![^/])\*\*+(?:/|$)|\*+|\[[!^]?[^\]/\\]+\]|\\?.", re.S)


def alternatives(pattern: str) -> list[str]:
    """Expand a pattern's braces: a.{b,c} gives a.b and a.c."""
    found = [pattern]
    while any(map(_INNERMOST_BRACES.search, found)):
        found = list(dict.fromkeys(choice for each in found for choice in _expanded_once(each)))
        if len(found) > _MOST_ALTERNATIVES:
            raise ToolError(f"The braces of a glob may give {_MOST_ALTERNATIVES} alternatives.")
    return found


def _expanded_once(pattern: str) -> list[str]:
    braces = _INNERMOST_BRACES.search(pattern)
    if not braces:
        return [pattern]
    return [pattern[: braces.start()] + choice + pattern[braces.end() :] for choice in braces[1].split(",")]


def as_regex(pattern: str) -> str:
    """A POSIX regular expression for paths that begin with "./". Unless the glob does too, it fits at any depth."""
    return "|".join(_one_as_regex(each) for each in alternatives(pattern))


def literal(text: str) -> str:
    """A POSIX regular expression for exactly this text."""
    return re.sub(r"[.^$*+?()\[{}|\\]", _escaped, text)


def _escaped(found: re.Match[str]) -> str:
    return f"\\{found[0]}" if found[0] in "^\\[" else f"[{found[0]}]"


def _one_as_regex(pattern: str) -> str:
    start = "^[.]/" if pattern.startswith(("./", "/")) else "/"
    pattern = pattern.removeprefix("./").lstrip("/")
    if pattern.endswith("/"):
        pattern += "**"
    return start + "".join(map(_translated, _TOKEN.finditer(pattern))) + "$"


def _translated(found: re.Match[str]) -> str:
    token = found[0]
    if token.startswith("**") and token.endswith("/"):
        return "(.*/)?"
    if token.startswith("**") and found.end() == len(found.string):
        return ".*"
    if token.startswith("*"):
        return "[^/]*"
    if token == "?":
        return "[^/]"
    if token.startswith("[") and len(token) > 1:
        return token.replace("[!", "[^", 1)
    return literal(token[-1])
