"""Keeps a file's indentation through a patch that gives another."""

import posixpath
import re
from collections import defaultdict
from fractions import Fraction

from perdure.core.text import clip
from perdure.tools.tool import ToolError

_MAKEFILE = re.compile(r"(GNU)?[Mm]akefile(\.\w+)?|.*\.(mk|mak|make)")
# Under a rule or a command, a line that begins with spaces and is no comment, directive or assignment.
_SPACED_RECIPE = re.compile(
    r"^(?:\t|[^\s#:=][^\n:=]*:(?!:*=)).*(?<!\\)\n(?= +(?!#|(?:ifn?eq|ifn?def|else|endif)\b|[\w.]+ *[:+?]*=)\S)", re.M
)
_STYLES = {"tabs": re.compile(r"^\t+ *\S", re.M), "spaces": re.compile(r"^ {2,}\S", re.M)}
_PROSE = (".md", ".rst", ".txt")


def adapt(old: list[str], actual: list[str], new: list[str]) -> list[str]:
    """The `new` lines, indented as the file has it. `actual` are the file's own lines, of which `old` is a copy."""
    originals: defaultdict[str, set[str]] = defaultdict(set)
    levels: defaultdict[str, set[str]] = defaultdict(set)
    for given, line in zip(old, actual, strict=True):
        originals[given].add(line)
        if given.strip():
            levels[_indent(given)].add(_indent(line))
    pairs = [(given, indent) for given, indents in levels.items() for indent in indents]

    def adapted(number: int, line: str) -> str:
        given = _indent(line)
        if not line.strip():
            return line
        if len(originals.get(line, ())) == 1:
            return min(originals[line])
        indent: str | None
        if len(new) == len(old) and old[number].strip() and _indent(old[number]) == given:
            indent = _indent(actual[number])
        else:
            indent = _translated(given, levels.get(given, set()), pairs)
        if indent is None:
            raise _unclear(actual)
        return indent + line.removeprefix(given)

    return [adapted(number, line) for number, line in enumerate(new)]


def refuse_spaced_recipes(path: str, before: str, after: str) -> None:
    if _is_makefile(path) and len(_SPACED_RECIPE.findall(after)) > len(_SPACED_RECIPE.findall(before)):
        raise ToolError("A Makefile's commands must begin with a tab, and yours has spaces. Nothing was changed.")


def refuse_foreign(path: str, before: str, after: str) -> None:
    """Refuse a change that brings spaces into a file that is indented with tabs, or the reverse."""
    refuse_spaced_recipes(path, before, after)
    if _is_makefile(path) or path.endswith(_PROSE):
        return
    had = [name for name, style in _STYLES.items() if style.search(before)]
    gained = [name for name, style in _STYLES.items() if name not in had and style.search(after)]
    if had and gained and before.split() != after.split():  # a change of white space alone is meant
        raise ToolError(
            f"The file is indented with {had[0]}, and new_string with {gained[0]}. Nothing was changed. "
            f"Use {had[0]}; if the mix is meant, use write_file."
        )


def _is_makefile(path: str) -> bool:
    return bool(_MAKEFILE.fullmatch(posixpath.basename(path)))


def _indent(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t"))]


def _translated(given: str, known: set[str], pairs: list[tuple[str, str]]) -> str | None:
    """The file's indentation for a given one, or None if the matched lines do not tell."""
    if len(known) > 1:
        return None
    if known:
        return min(known)
    if not given:
        return ""
    return _shifted(given, pairs) or _scaled(given, pairs)


def _shifted(given: str, pairs: list[tuple[str, str]]) -> str | None:
    """For a block that was copied with a margin more or less."""
    copied, actual = pairs[0]
    if all(each == actual.removesuffix(copied) + copy for copy, each in pairs):
        shifted = actual.removesuffix(copied) + given
    elif all(copy == copied.removesuffix(actual) + each for copy, each in pairs):
        shifted = given.removeprefix(copied.removesuffix(actual))
    else:
        return None
    characters = {character for _, each in pairs for character in each}
    if characters and not set(shifted) <= characters:
        return None
    return shifted


def _scaled(given: str, pairs: list[tuple[str, str]]) -> str | None:
    """For a block that was copied with another unit, such as four spaces for each tab."""
    indented = [pair for pair in pairs if any(pair)]
    if not indented or not all(copied and actual for copied, actual in indented):
        return None
    ratios = {Fraction(len(actual), len(copied)) for copied, actual in indented}
    copied_with = set(given).union(*(copied for copied, _ in indented))
    written_with = set("".join(actual for _, actual in indented))
    if set(given) == written_with != copied_with:
        return given  # it is in the file's own unit already
    width = len(given) * min(ratios)
    if len(ratios) == len(copied_with) == len(written_with) == width.denominator == 1:
        return min(written_with) * int(width)
    return None


def _unclear(actual: list[str]) -> ToolError:
    lines = clip("\n".join(actual), 2000)
    unit = "tabs" if "\t" in "".join(map(_indent, actual)) else "spaces"
    return ToolError(
        "old_string is indented differently from the file, and it is unclear how new_string should be. Nothing was "
        f"changed. Give both with the file's own {unit}. Its lines are:\n{lines}"
    )
