"""Finds the syntax error that an edit has brought into a file. In doubt it says nothing."""

import ast
import json
import posixpath
import re
import tomllib
from collections.abc import Callable
from dataclasses import dataclass

from perdure.core.text import decode

MOST_BYTES = 2_000_000
YAML = (".yaml", ".yml")

_JSON_WITH_COMMENTS = re.compile(
    r"\.jsonc$|(^|/)\.(vscode|devcontainer|zed)/"
    r"|(^|/)([tj]sconfig|\.?devcontainer|\.eslintrc|\.babelrc|appsettings|launchSettings|deno|biome|turbo|tslint"
    r"|typedoc|pyrightconfig|api-extractor|rush|cspell|settings|keybindings)\b[^/]*$"
)
_ALWAYS_STRICT = re.compile(r"(^|/)(package|package-lock|composer)\.json$|\.ipynb$")
_STRING = r'"(?:[^"\\\n]|\\.)*+"?'
_COMMENT = re.compile(rf"({_STRING})|//[^\n]*|/\*(?s:.*?)(?:\*/|\Z)")
_LAST_COMMA = re.compile(rf"({_STRING})|,(?=\s*[\]}}])")
_TEMPLATE_VALUE = re.compile(r"\{\{(?!\s*\")[^\n]{0,200}?\}\}|\$\{[^\n{}]{1,200}\}|<%=[^\n]{0,200}?%>")
_TEMPLATE_LOGIC = re.compile(r"\{%[-+ ]|\{#[- ]|<%[- ]|%\{[~ ]|\{\{[-#/]|\{\{ *(?:if|range|with)\b|^[ \t]*\{\{ ", re.M)
# Lines that Python 3.12 to 3.15 or a template engine accept, and that this Python may not.
_NEWER_PYTHON = re.compile(
    r"""^\s*type\s+\w+\s*[=\[]
    | \b(?:def|class)\s+\w+\s*\[
    | ^\s*except\*?\s+[\w.]+\s*,(?!.*\bas\b)
    | ^\s*lazy\s+(?:import|from)\b
    | [\[({]\s*\*.*\bfor\b
    | (?<![\w"'\\%])(?i:t|rt|tr)["']
    | \b(?i:f|rf|fr)(["'])(?:(?!\1).)*\{(?:(?!\1)[^}])*(?:\1|\\|$)
    | \{\{\ ?cookiecutter | \{%
    """,
    re.X,
)
_NEWER_F_STRING = re.compile(r"f-string expression part cannot include|f-string: expressions nested too deeply")
_LONGEST_LINE = 500


@dataclass(frozen=True)
class Problem:
    line: int
    message: str


Check = Callable[[str], Problem | None]


def is_checked(path: str) -> bool:
    return _suffix(path) in _CHECKS


def introduced(path: str, before: bytes | None, after: bytes) -> Problem | None:
    """The first error in `after`, if the file is new or had none."""
    old = decode(before or b"")
    new = decode(after)
    check = _CHECKS[_suffix(path)]
    if check is _json and _allows_comments(path, old, new):
        check = _json_with_comments
    try:
        problem = _problem(check, new)
        return problem if problem and not _problem(check, old) else None
    except (RecursionError, MemoryError, ValueError):  # nested too deeply, or a number too long to convert
        return None


def _suffix(path: str) -> str:
    return posixpath.splitext(path)[1].lower()


def _problem(check: Check, text: str) -> Problem | None:
    problem = check(text) if text.strip() else None
    if not problem or check is _python:
        return problem
    if _TEMPLATE_LOGIC.search(text):
        return None
    filled = _TEMPLATE_VALUE.sub("0", text)
    return problem if filled == text else check(filled)


def _python(text: str) -> Problem | None:
    try:
        ast.parse(text)
    except SyntaxError as error:
        number = error.lineno or 1
        line = "".join(text.split("\n")[number - 1 : number])[:_LONGEST_LINE]
        if not (_NEWER_PYTHON.search(line) or _NEWER_F_STRING.search(error.msg)):
            return Problem(number, error.msg)
    return None


def _json(text: str) -> Problem | None:
    try:
        json.loads(text)
    except json.JSONDecodeError as error:
        if not (error.msg == "Extra data" and _is_json_lines(text)):
            return Problem(error.lineno, error.msg.removesuffix(" at").removesuffix(" starting"))
    return None


def _is_json_lines(text: str) -> bool:
    try:
        return all(isinstance(json.loads(line), dict | list) for line in text.split("\n") if line.strip())
    except json.JSONDecodeError:
        return False


def _json_with_comments(text: str) -> Problem | None:
    plain = _LAST_COMMA.sub(lambda found: found[1] or "", _without_comments(text))
    return _json(plain) if plain.strip() else None


def _without_comments(text: str) -> str:
    return _COMMENT.sub(lambda found: found[1] or "\n" * found[0].count("\n"), text)


def _allows_comments(path: str, old: str, new: str) -> bool:
    """Where its name does not tell, a file that has comments is taken to be read by a program that allows them."""
    if _ALWAYS_STRICT.search(path):
        return False
    text = old or new
    return bool(_JSON_WITH_COMMENTS.search(path)) or _without_comments(text) != text


def _toml(text: str) -> Problem | None:
    try:
        tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        message, _, place = str(error).rpartition(" (at ")
        line = re.match(r"line (\d+)", place)
        return Problem(int(line[1]) if line else text.rstrip("\n").count("\n") + 1, message)
    return None


def _yaml(text: str) -> Problem | None:
    """Only the events are read, so no tag is looked up and no alias is expanded."""
    import yaml

    try:
        for _ in yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
            pass
    except yaml.MarkedYAMLError as error:
        message = str(error.problem)
        if error.context and error.context_mark:
            message += f", {error.context} that starts at line {error.context_mark.line + 1}"
        return Problem(error.problem_mark.line + 1 if error.problem_mark else 1, message)
    except yaml.YAMLError:  # a control character, which other parsers take
        pass
    return None


_CHECKS: dict[str, Check] = {
    ".py": _python,
    ".pyi": _python,
    ".json": _json,
    ".jsonc": _json,
    ".ipynb": _json,
    ".toml": _toml,
    **dict.fromkeys(YAML, _yaml),
}
