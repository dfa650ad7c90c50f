"""Loads and calls a user's tools. It runs in a child process, and nothing of theirs is ever imported by the worker."""

import asyncio
import json
import sys
import traceback
from dataclasses import dataclass, field, replace
from functools import cache
from importlib.metadata import EntryPoint
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from perdure.core.text import read_text
from perdure.schemas.turns import TurnRef
from perdure.tools.custom import FunctionTool
from perdure.tools.tool import Effect, Result, Tool, ToolError

if TYPE_CHECKING:
    from perdure.runtime.process import Runtime

GROUP = "perdure.tools"


@dataclass(frozen=True)
class Source:
    """A file as it was at one moment, or a package's entry point."""

    label: str
    modified: int | None = None  # None for an entry point


@dataclass(frozen=True)
class Declared:
    name: str
    description: str
    parameters: dict[str, Any]
    toolset: str
    effect: Effect
    timeout: float | None
    untrusted: bool
    is_function: bool  # and so needs no context
    is_risky: bool


@dataclass(frozen=True)
class Found:
    tools: list[Declared] = field(default_factory=list)
    problem: str = ""


@dataclass(frozen=True)
class CallAddress:
    """Enough to make a call's context again."""

    home: Path
    database: str
    ref: TurnRef
    call: str


def describe(source: Source) -> Found:
    try:
        tools = _tools_in(source)
    except (Exception, SystemExit) as error:
        frames = [each for each in traceback.extract_tb(error.__traceback__) if each.filename == source.label]
        line = f", line {frames[-1].lineno}" if frames else ""
        return Found(problem=f"{source.label}{line}: {type(error).__name__}: {error}")
    if not tools:
        return Found(problem=f"{source.label} has no tools. Put @function_tool above a function.")
    return Found([_declared(tool) for tool in tools.values()])


def check(source: Source, name: str, arguments: dict[str, Any]) -> None:
    _function(source, name).bind(arguments)


def call_function(source: Source, name: str, arguments: dict[str, Any]) -> Any:
    """A plain function runs outside any event loop, so that it may start its own."""
    tool = _function(source, name)

    async def awaited() -> str | Result:
        return _plain(await tool.call_async(arguments))

    return awaited() if tool.is_async else _plain(tool.call(arguments))


async def warm_up(source: Source, address: CallAddress) -> None:
    """So that imports do not count toward the tool's time."""
    _tools_in(source)
    await _runtime(address.home, address.database)


async def call_with_context(source: Source, address: CallAddress) -> tuple[str | Result, list[str]]:
    """The result of a tool that takes a ToolContext, and its notices."""
    from perdure.store import calls, sessions
    from perdure.tools import registry
    from perdure.tools.context import ToolContext

    runtime = await _runtime(address.home, address.database)
    turn = await runtime.turn(address.ref.turn)
    call = await calls.get(runtime.db, address.call)
    tool = _tools_in(source)[call.name]
    if not registry.permitted(tool, turn):
        raise ToolError(f"The tool {call.name} is not allowed in this turn.")
    ctx = ToolContext(runtime, address.ref, turn, await sessions.get(runtime.db, turn.session_id), call)
    return _plain(await tool.run(ctx, call.arguments)), ctx.notices


@cache
def _runtime(home: Path, database: str) -> "asyncio.Task[Runtime]":
    from perdure.core.home import Home
    from perdure.core.secrets import Secrets
    from perdure.runtime.process import Runtime
    from perdure.store.database import Database

    async def opened() -> Runtime:
        db = Database(database, size=2, redact=Secrets(Home(home)).redact)
        await db.open()
        return Runtime(Home(home), db)

    return asyncio.create_task(opened())


@cache
def _tools_in(source: Source) -> dict[str, Tool]:
    if source.modified is None:
        found = EntryPoint("", source.label, GROUP).load()
    else:
        found = _module(Path(source.label))
    items = vars(found).values() if isinstance(found, ModuleType) else [found]
    return {item.name: item for item in items if isinstance(item, Tool) and not _is_built_in(item)}


def _module(path: Path) -> ModuleType:
    name = f"perdure_custom_{path.stem}"
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(path)
    exec(compile(read_text(path), path, "exec"), vars(module))
    return module


def _is_built_in(tool: Tool) -> bool:
    """A user's file may import one of Perdure's own, to call it."""
    own = [module for name, module in list(sys.modules.items()) if name.startswith("perdure.tools.")]
    return any(vars(module).get(tool.name) is tool for module in own)


def _function(source: Source, name: str) -> FunctionTool:
    tool = _tools_in(source).get(name)
    if not isinstance(tool, FunctionTool):
        raise ToolError(f"{source.label} has changed, and no longer has {name}.")
    return tool


def _declared(tool: Tool) -> Declared:
    return Declared(
        tool.name,
        tool.description,
        _as_json(tool.parameters),
        tool.toolset,
        tool.effect,
        tool.timeout,
        tool.untrusted,
        is_function=isinstance(tool, FunctionTool),
        is_risky=isinstance(tool, FunctionTool) and tool.risky,
    )


def _plain(result: str | Result) -> str | Result:
    """Without any class of the user's, which the worker could not read."""
    if isinstance(result, Result):
        return replace(result, text=_as_json(result.text), details=_as_json(result.details))
    return str(_as_json(result))


def _as_json(value: Any) -> Any:
    return json.loads(json.dumps(value, default=str))
