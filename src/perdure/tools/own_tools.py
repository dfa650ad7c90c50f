"""Offers users' own tools: Python files in the home's `tools` folder, and packages with an entry point."""

import asyncio
from functools import partial
from importlib.metadata import entry_points
from typing import Any, cast

from perdure.core.settings import TurnSettings
from perdure.runtime.process import Runtime
from perdure.tools import custom, registry
from perdure.tools.context import ToolContext
from perdure.tools.isolation import users_code
from perdure.tools.isolation.pool import Limits, Pool, StoppedError
from perdure.tools.isolation.users_code import CallAddress, Declared, Found, Source
from perdure.tools.tool import Result, Tool

_AT_ONCE = 24
_IDLE_SECONDS = 60
_LOAD_SECONDS = 60
_MORE_MEMORY = "The user can raise tools.memory_mb."


class OwnTools:
    def __init__(self, runtime: Runtime) -> None:
        self._folder = runtime.home.path / "tools"
        # One child stays, so that what a module keeps lasts from call to call.
        self._pool = Pool(_AT_ONCE, _IDLE_SECONDS, kept=1)
        self._packages: list[Source] | None = None
        self._loads: dict[Source, asyncio.Task[Found]] = {}
        self._stopped: set[Source] = set()
        self.problems: list[str] = []

    async def load(self, settings: TurnSettings) -> list[Tool]:
        loads = await self._begin_loading(settings)
        found = {source: await asyncio.shield(load) for source, load in loads.items()}
        self.problems = [each.problem for each in found.values() if each.problem]
        tools = []
        for source, each in found.items():
            for declared in each.tools:
                tools.append(self._tool(source, declared))
                if declared.name in registry.built_in():
                    self.problems.append(f"{source.label}: {declared.name} is the name of a built-in tool.")
        return tools

    async def aclose(self) -> None:
        await self._pool.aclose()

    async def _begin_loading(self, settings: TurnSettings) -> dict[Source, "asyncio.Task[Found]"]:
        """A package loads once. A file loads again when it changes, or if it failed for want of something else."""
        if self._packages is None:
            installed = await asyncio.to_thread(entry_points, group=users_code.GROUP)
            self._packages = [Source(each.value) for each in installed]
        paths = sorted(path for path in self._folder.glob("[!_.]*.py") if path.is_file())
        sources = [*self._packages, *(Source(str(path), path.stat().st_mtime_ns) for path in paths)]
        self._loads = {
            source: self._earlier_load(source) or asyncio.create_task(self._describe(source, settings))
            for source in sources
        }
        return self._loads

    def _earlier_load(self, source: Source) -> "asyncio.Task[Found] | None":
        load = self._loads.get(source)
        if not load or not load.done():
            return load
        if load.exception():
            return None
        is_settled = source.modified is None or source in self._stopped or not load.result().problem
        return load if is_settled else None

    async def _describe(self, source: Source, settings: TurnSettings) -> Found:
        limits = Limits(f"Loading {source.label}", _LOAD_SECONDS, settings.tools.memory_mb, _MORE_MEMORY)
        try:
            async with self._pool.child() as child:
                found: Found = await child.call(limits, users_code.describe, source)
        except StoppedError as error:
            self._stopped.add(source)
            return Found(problem=str(error))
        return found

    def _tool(self, source: Source, declared: Declared) -> Tool:
        """Its time is kept where it runs, so waiting for a process does not count."""
        run = self._run_function if declared.is_function else self._run_with_context
        return Tool(
            declared.name,
            declared.description,
            declared.parameters,
            partial(run, source, declared),
            declared.toolset,
            declared.effect,
            untrusted=declared.untrusted,
            timeout=None,
        )

    async def _run_function(
        self, source: Source, declared: Declared, ctx: ToolContext, arguments: dict[str, Any]
    ) -> str | Result:
        name = declared.name
        limits = _limits(ctx, declared)
        async with self._pool.child() as child:
            await child.call(_limits(ctx, declared, _LOAD_SECONDS), users_code.check, source, name, arguments)
            await custom.clear(ctx, name, arguments, declared.is_risky, declared.effect)
            result: str | Result = await child.call(limits, users_code.call_function, source, name, arguments)
        return result

    async def _run_with_context(
        self, source: Source, declared: Declared, ctx: ToolContext, _: dict[str, Any]
    ) -> str | Result:
        address = CallAddress(ctx.runtime.home.path, ctx.runtime.db.url, ctx.ref, ctx.call.id)
        async with self._pool.child() as child:
            await child.call(_limits(ctx, declared, _LOAD_SECONDS), users_code.warm_up, source, address)
            result, notices = await child.call(_limits(ctx, declared), users_code.call_with_context, source, address)
        ctx.notices += notices
        return cast(str | Result, result)


def _limits(ctx: ToolContext, declared: Declared, seconds: float | None = None) -> Limits:
    return Limits(declared.name, seconds or declared.timeout, ctx.turn.settings.tools.memory_mb, _MORE_MEMORY)


async def _load(runtime: Runtime, settings: TurnSettings) -> list[Tool]:
    return await runtime.shared(OwnTools).load(settings)


SOURCE = registry.ToolSource(_load, problems=lambda runtime, _: runtime.shared(OwnTools).problems)
