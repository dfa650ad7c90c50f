"""Reads Python code for what is written out in it."""

import ast
import re
from collections.abc import Sequence

from perdure.tools.risk.commands import read_command
from perdure.tools.risk.effects import Effects, Risk, Surroundings
from perdure.tools.risk.paths import UNKNOWN, absolute, is_secret_path

_LAUNCHERS = {"system", "popen", "Popen", "run", "check_call", "check_output", "getoutput"}


def read_python(code: str, around: Surroundings) -> Effects:
    effects = Effects(may_write=True)
    for call in _calls_in(code):
        name = _name_of(call)
        words = _texts_in(call.args[:1])
        paths = tuple(absolute(word, around.directory) for word in words)
        if name == "rmtree":
            effects.risks.append(
                Risk("files", "uses rmtree in a way that cannot be undone", paths or (UNKNOWN,), removes=True)
            )
        elif name in ("open", "Path") and (secret := next(filter(is_secret_path, words), None)):
            effects.risks.append(Risk("secret", f"reads {secret}, which may hold secrets", paths))
        elif name in _LAUNCHERS:
            effects.add(read_command(" ".join(words), around))
    return effects


def written_by_python(code: str) -> list[str]:
    """The files that it says it changes: open("name", "w") and Path("name").write_text(...)."""
    paths = []
    for call in _calls_in(code):
        texts = _texts_in([*call.args, *call.keywords])
        if _name_of(call) == "open" and any(re.fullmatch(r"[bt]?([wax]|r[bt]?\+)[bt+]*", text) for text in texts[1:]):
            paths += texts[:1]
        elif _name_of(call) in ("write_text", "write_bytes"):
            paths += _texts_in([call.func])
    return paths


def _calls_in(code: str) -> list[ast.Call]:
    try:
        return [node for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Call)]
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return []  # the interpreter says what is wrong


def _name_of(call: ast.Call) -> str:
    return str(getattr(call.func, "attr", None) or getattr(call.func, "id", ""))


def _texts_in(nodes: Sequence[ast.AST]) -> list[str]:
    parts = (part for node in nodes for part in ast.walk(node))
    return [part.value for part in parts if isinstance(part, ast.Constant) and isinstance(part.value, str)]
