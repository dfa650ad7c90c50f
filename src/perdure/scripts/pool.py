"""The interpreter's processes. Each serves one script for a moment, so a script that waits has none."""

import asyncio
import shlex
import sys
from collections.abc import Callable
from contextlib import ExitStack
from typing import TypeVar

from pydantic_monty import ExternalModule, Monty, ResourceLimits

from perdure.runtime.process import Runtime

T = TypeVar("T")

MAX_SECONDS = 10  # of computing between two calls
MAX_MEMORY_BYTES = 128_000_000
SCRIPT_NAME = "workflow.py"
# The interpreter's own count of suspensions includes those of a replay, so the calls are counted elsewhere.
LIMITS = ResourceLimits(max_turn_duration_secs=MAX_SECONDS, max_memory=MAX_MEMORY_BYTES, max_suspensions=2**31)
# The interpreter has no shlex, and a script that builds commands needs it.
MODULES = {"shlex": ExternalModule({"quote": shlex.quote, "join": shlex.join})}
_PROCESSES = 3


class Pool:
    """Monty's blocking API in threads: its async one can abort the process at exit."""

    def __init__(self, _: Runtime | None = None) -> None:
        self._slots = asyncio.Semaphore(_PROCESSES)
        self._open = ExitStack()
        monty = Monty(
            min_processes=0,
            max_processes=_PROCESSES,
            max_checkouts_per_worker=1,
            # A busy machine must not make a script look endless.
            execution_clock="cpu" if sys.platform == "linux" else "wall",
            request_timeout=30 * MAX_SECONDS,
        )
        self.monty = self._open.enter_context(monty)

    async def run(self, work: Callable[[Monty], T]) -> T:
        async with self._slots:
            return await asyncio.to_thread(work, self.monty)

    async def aclose(self) -> None:
        self._open.close()
