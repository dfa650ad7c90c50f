"""Which tools exist, and which of them a turn may use."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

from perdure.core.settings import TurnSettings
from perdure.runtime.process import Runtime
from perdure.store.turn_records import TurnRecord
from perdure.tools import string_values
from perdure.tools.tool import Tool

# All that a replay may use. These act only through its sandbox, or on its own rows.
_WITHIN_A_SEAL = {
    *("terminal", "files", "git", "code", "python", "sqlite", "documents", "system", "catalog"),
    *("todo", "skill_view", "skill_run"),
}


@dataclass(frozen=True)
class ToolSource:
    """Tools that are known only at run time. `load` is called often, so it keeps its own cache.

    Their names start with `prefix`, if it has one, so that other calls need not wait for `load`.
    """

    load: Callable[[Runtime, TurnSettings], Awaitable[list[Tool]]]
    prefix: str = ""
    # Why some of its tools are missing, as of the last `load`.
    problems: Callable[[Runtime, TurnSettings], list[str]] = lambda runtime, settings: []


@cache
def built_in() -> dict[str, Tool]:
    from perdure.tools.table import TOOLS  # some tools import this module

    return {tool.name: tool for tool in sorted(TOOLS, key=lambda tool: tool.name)}


def _sources(settings: TurnSettings) -> list[ToolSource]:
    from perdure.tools.table import SOURCES

    return [] if settings.is_sealed else SOURCES


async def every(runtime: Runtime, settings: TurnSettings) -> dict[str, Tool]:
    loaded = [tool for source in _sources(settings) for tool in await source.load(runtime, settings)]
    return {tool.name: tool for tool in loaded} | built_in()


async def find(runtime: Runtime, settings: TurnSettings, name: str) -> Tool | None:
    if name in built_in():
        return built_in()[name]
    for source in _sources(settings):
        if name.startswith(source.prefix):
            for tool in await source.load(runtime, settings):
                if tool.name == name:
                    return tool
    return None


def problems(runtime: Runtime, settings: TurnSettings) -> list[str]:
    found = [problem for source in _sources(settings) for problem in source.problems(runtime, settings)]
    return [runtime.secrets.redact(problem) for problem in found]


def names_of(tool: Tool) -> set[str]:
    """What selects a tool. The toolset "mcp" takes in each server's own, such as "mcp:git"."""
    return {tool.name, tool.toolset, tool.toolset.partition(":")[0]}


def permitted(tool: Tool, turn: TurnRecord) -> bool:
    names = names_of(tool)
    if turn.settings.is_sealed and not names & _WITHIN_A_SEAL:
        return False
    if names & {*turn.profile.without, *turn.settings.tools.disabled} or not tool.available(turn):
        return False
    # These only lead to other tools and to output that the turn has already.
    return (
        turn.profile.tools is None
        or bool(names & {*turn.profile.tools})
        or (tool.toolset == "catalog" and bool(turn.profile.tools))
    )


def offered(turn: TurnRecord) -> list[dict[str, Any]]:
    """The schemas that go with every request of a turn."""
    lean = turn.settings.model.is_small
    named = turn.profile.tools or []
    usable = [tool for tool in built_in().values() if permitted(tool, turn)]
    sent = [t for t in usable if (t.lean if lean else t.core) or t.name in named or (not lean and t.toolset in named)]
    return [tool.schema(lean and bool(tool.lean)) for tool in sent]


def unwrap(name: str, arguments: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """A call through `call_tool` is recorded, checked and run as a call of the tool that it names."""
    inner = arguments.get("name")
    given = string_values.parsed({"type": "object"}, arguments.get("arguments")) or {}
    stray = any(value is not None for key, value in arguments.items() if key not in ("name", "arguments"))
    if name == "call_tool" and isinstance(inner, str) and isinstance(given, dict) and not stray:
        return inner, given
    return name, arguments
