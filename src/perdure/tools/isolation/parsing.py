"""Runs a parser where it can stall or swell without anyone else noticing."""

import asyncio
from collections.abc import Callable
from typing import TypeVar, TypeVarTuple, cast

from perdure.runtime.process import Runtime
from perdure.tools.isolation.pool import Limits, Pool

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

SECONDS = 60
MEGABYTES = 700
_AT_ONCE = 6
_IDLE_SECONDS = 30
# Up to this size, reading plain text takes less than starting a process.
_SMALL_BYTES = 200_000


def _pool(_: Runtime) -> Pool:
    return Pool(_AT_ONCE, _IDLE_SECONDS)


async def parse(runtime: Runtime, subject: str, parser: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
    """Call `parser` in a child process. At a limit or a crash it raises StoppedError, which names `subject`."""
    async with runtime.shared(_pool).child() as child:
        return cast(T, await child.call(Limits(f"Reading {subject}", SECONDS, MEGABYTES), parser, *arguments))


async def parse_text(runtime: Runtime, subject: str, parser: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
    """The same for a parser whose cost is bounded by the size of its input. A small one stays in the worker."""
    size = sum(len(argument) for argument in arguments if isinstance(argument, str | bytes))
    if size > _SMALL_BYTES:
        return await parse(runtime, subject, parser, *arguments)
    return await asyncio.to_thread(parser, *arguments)
