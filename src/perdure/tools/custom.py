"""Users' own tools: Python files in the home's `tools` folder, and packages with a `perdure.tools` entry point."""

import asyncio
import inspect
import json
import sys
import traceback
from collections.abc import Callable
from functools import partial
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import Any

from perdure.core.settings import TurnSettings
from perdure.core.text import read_text
from perdure.runtime.process import Runtime
from perdure.tools import registry
from perdure.tools.context import ToolContext
from perdure.tools.tool import Effect, Result, Tool, ToolError, arguments_model, json_schema, validated

Loaded = tuple[list[Tool], list[str]]  # tools, and what went wrong


def function_tool(
    function: Callable[..., Any] | None = None,
    *,
    toolset: str = "custom",
    read_only: bool = False,
    risky: bool = False,
    timeout: float = 120,
) -> Any:
    """Make a tool of a plain typed function, with or without options.

    Unless it is `read_only`, a crash never runs it twice. If it is `risky`, each call needs approval.
    """
    if function is None:
        return partial(function_tool, toolset=toolset, read_only=read_only, risky=risky, timeout=timeout)
    model = arguments_model(function)
    name = function.__name__

    async def run(ctx: ToolContext, arguments: dict[str, Any]) -> str | Result:
        call = partial(function, **validated(model, arguments))
        if risky:
            await ctx.require_approval(f"{name} {json.dumps(arguments, ensure_ascii=False)}", "is marked as risky")
        if not read_only:
            await ctx.begin_once()
        try:
            value = await (call() if inspect.iscoroutinefunction(function) else asyncio.to_thread(call))
        except SystemExit as error:
            raise ToolError(f"{name} tried to exit: {error}") from None
        return value if isinstance(value, str | Result) else json.dumps(value, ensure_ascii=False, default=str)

    effect: Effect = "read" if read_only else "once"
    return Tool(
        name, " ".join((function.__doc__ or name).split()), json_schema(model), run, toolset, effect, timeout=timeout
    )


def _module(path: Path) -> ModuleType:
    module = sys.modules[f"perdure_custom_{path.stem}"] = ModuleType(f"perdure_custom_{path.stem}")
    module.__file__ = str(path)
    exec(compile(read_text(path), path, "exec"), vars(module))
    return module


def _tools_in(label: str, load: Callable[[], Any]) -> Loaded:
    try:
        found = load()
    except (Exception, SystemExit) as error:
        lines = [
            f", line {each.lineno}" for each in traceback.extract_tb(error.__traceback__) if each.filename == label
        ]
        return [], [f"{label}{''.join(lines[-1:])}: {type(error).__name__}: {error}"]
    known = registry.built_in()
    items = vars(found).values() if isinstance(found, ModuleType) else [found]
    tools = [item for item in items if isinstance(item, Tool) and known.get(item.name) is not item]
    problems = [f"{label}: {each.name} is the name of a built-in tool." for each in tools if each.name in known]
    return tools, problems if tools else [f"{label} has no tools. Put @function_tool above a function."]


class CustomTools:
    def __init__(self, runtime: Runtime) -> None:
        self._folder = runtime.home.path / "tools"
        self._packages: list[Loaded] | None = None
        self._files: dict[tuple[Path, int], Loaded] = {}
        self._lock = asyncio.Lock()
        self.problems: list[str] = []

    async def load(self) -> list[Tool]:
        async with self._lock:
            loaded = await asyncio.to_thread(self._read)
        self.problems = [problem for _, problems in loaded for problem in problems]
        return [each for tools, _ in loaded for each in tools]

    def _read(self) -> list[Loaded]:
        """Packages load once. A file loads again when it changes, or if it failed for want of something else."""
        if self._packages is None:
            self._packages = [_tools_in(each.value, each.load) for each in entry_points(group="perdure.tools")]
        paths = sorted(path for path in self._folder.glob("[!_.]*.py") if path.is_file())
        working = {version: loaded for version, loaded in self._files.items() if loaded[0]}
        self._files = {
            version: working.get(version) or _tools_in(str(version[0]), partial(_module, version[0]))
            for version in ((path, path.stat().st_mtime_ns) for path in paths)
        }
        return [*self._packages, *self._files.values()]


async def _load(runtime: Runtime, _: TurnSettings) -> list[Tool]:
    return await runtime.shared(CustomTools).load()


SOURCE = registry.ToolSource(_load, problems=lambda runtime, _: runtime.shared(CustomTools).problems)
