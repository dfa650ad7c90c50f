"""Finds the mistakes in a script that show before it runs, so that none waits for its third week."""

import ast
import builtins
import re
from contextlib import suppress
from dataclasses import dataclass

from pydantic import BaseModel, TypeAdapter
from pydantic_monty import (
    FunctionSnapshot,
    Monty,
    MontyCrashedError,
    MontyRuntimeError,
    MontySyntaxError,
    MontyTypingError,
)

from perdure.core.errors import UsageError
from perdure.core.text import one_line
from perdure.scripts.functions import FUNCTIONS, STUBS
from perdure.scripts.pool import LIMITS, MODULES

IMPORTABLE = (
    "asyncio, base64, collections, csv, dataclasses, datetime, functools, itertools, json, math, random, re, "
    "shlex, statistics, time"
)
# A first line that calls out stops the script there, once it has been checked and compiled.
_STOP = "notify('')\n"
_MOST_SHOWN = 10
# The checker's other findings are about types, and a script that has them may well run.
_CERTAIN = {"unresolved-reference", "invalid-syntax"}
_ABOUT_ARGUMENTS = {"unknown-argument", "missing-argument", "too-many-positional-arguments"}
_ADVICE = {"unresolved-reference": f"Besides Python's own names, a script has inputs, {', '.join(FUNCTIONS)}."}
_FUTURE_IMPORT = re.compile(r"^from __future__ import .*", re.M)  # it could not stand below the first line
_MOST_PROBED = 500


class _Location(BaseModel):
    row: int


class _Diagnostic(BaseModel):
    code: str
    message: str
    location: _Location


@dataclass(frozen=True, order=True)
class Mistake:
    line: int
    text: str


def require_sound(monty: Monty, source: str) -> None:
    if not source.strip():
        raise UsageError("The script is empty.")
    source = _FUTURE_IMPORT.sub("", source)
    nodes = _nodes(source)
    try:
        found = _compiling(monty, source) or [*_names(monty, source), *_library(monty, nodes), *_idioms(nodes)]
    except MontyCrashedError as error:
        raise UsageError(f"The script is too intricate to be checked: {error}") from None
    if found:
        lines = [f"  line {each.line}: {each.text}" for each in sorted(set(found))[:_MOST_SHOWN]]
        raise UsageError("\n".join(["The script was not started:", *lines]))


def _compiling(monty: Monty, source: str) -> list[Mistake]:
    try:
        with monty.checkout(limits=LIMITS) as session:
            session.feed_start(_STOP + source)
    except (MontySyntaxError, MontyRuntimeError) as error:
        frames = error.traceback()
        return [Mistake(frames[-1].line - 1 if frames else 1, one_line(error.display("type-msg"), 300))]
    return []


def _names(monty: Monty, source: str) -> list[Mistake]:
    try:
        with monty.checkout(
            limits=LIMITS, type_check=True, type_check_stubs=STUBS, type_check_format="json"
        ) as session:
            step = session.feed_start(_STOP + source)
            while isinstance(step, FunctionSnapshot) and step.is_os_function:  # it asks for a module's types
                step = step.resume_auto()
    except MontyTypingError as error:
        found = TypeAdapter(list[_Diagnostic]).validate_json(error.display())
        return [_mistake(each) for each in found if _is_certain(each)]
    return []


def _is_certain(found: _Diagnostic) -> bool:
    if found.code == "unresolved-reference" and any(f"`{name}`" in found.message for name in dir(builtins)):
        return False  # the checker lacks some that the interpreter has, so these are tried instead
    if found.code in _ABOUT_ARGUMENTS:
        return any(f"`{name}`" in found.message for name in FUNCTIONS)
    return found.code in _CERTAIN


def _mistake(found: _Diagnostic) -> Mistake:
    text = f"{one_line(found.message, 300)}. {_ADVICE.get(found.code, '')}"
    return Mistake(found.location.row - 1, text.strip())


def _nodes(source: str) -> list[ast.AST]:
    with suppress(SyntaxError, ValueError, RecursionError, MemoryError):  # the interpreter knows a later Python
        return list(ast.walk(ast.parse(source)))
    return []


def _probes(nodes: list[ast.AST]) -> dict[str, int]:
    """Each import, and each use of a module or a built-in name, with its first line."""
    own = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    own |= {node.arg for node in nodes if isinstance(node, ast.arg)}
    own |= {node.name for node in nodes if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef)}
    modules = {each.asname or each.name for node in nodes if isinstance(node, ast.Import) for each in node.names} - own
    built_in = set(dir(builtins)) - own - {"open", "super"}  # these two work only in a call
    probes: dict[str, int] = {}
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            probes.setdefault(ast.unparse(node), node.lineno)
    for node in nodes:
        if isinstance(node, ast.Name) and node.id in built_in:
            probes.setdefault(node.id, node.lineno)
        if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name) and node.value.id in modules:
            probes.setdefault(ast.unparse(node), node.lineno)
    return probes


def _library(monty: Monty, nodes: list[ast.AST]) -> list[Mistake]:
    """The interpreter has only a part of the standard library, so what the script uses of that is tried."""
    found = []
    with monty.checkout(limits=LIMITS, external_modules=MODULES) as session:
        for probe, line in list(_probes(nodes).items())[:_MOST_PROBED]:
            try:
                session.feed_run(f"{probe}\nNone")
            except MontyRuntimeError as error:
                said = one_line(error.display("msg"), 300)
                if isinstance(error.exception(), ModuleNotFoundError):
                    found.append(Mistake(line, f"{said}. A script can import {IMPORTABLE}."))
                elif "." not in probe or not isinstance(error.exception(), NameError):  # or its import has failed
                    found.append(Mistake(line, f"{said}. A script has only a part of the standard library."))
    return found


def _idioms(nodes: list[ast.AST]) -> list[Mistake]:
    """What passes for Python, and would go wrong here only once it is reached."""
    own = {node.name for node in nodes if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)}
    unused = {node.value for node in nodes if isinstance(node, ast.Expr)}
    found = []
    for node in nodes:
        if not isinstance(node, ast.Call) or (called := ast.unparse(node.func)) in own:
            continue
        if called in FUNCTIONS and node in unused:
            found.append(Mistake(node.lineno, f"`{called}` needs an `await` before it."))
        elif called in ("asyncio.gather", "gather") and node.keywords:
            advice = "gather has no return_exceptions here. Catch the error in an async function of your own."
            found.append(Mistake(node.lineno, advice))
        elif called == "time.sleep":
            found.append(Mistake(node.lineno, "Use `await sleep(seconds)`, which outlasts a restart."))
        elif called == "open":
            advice = 'A script has no files of its own. Use `await tool("read_file", path=…)` or write_file.'
            found.append(Mistake(node.lineno, advice))
    return found
