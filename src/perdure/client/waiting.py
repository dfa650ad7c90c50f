"""Says what a client is waiting for, so that it never hangs in silence.

It speaks through the logger `perdure.client`, which prints to standard error unless the program has set logging up.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager

from perdure.core.text import printable

log = logging.getLogger("perdure.client")

_QUIET_SECONDS = 4


class Waits:
    """The requests of one client that have had no answer yet. `diagnose` says what is wrong, if anything is."""

    def __init__(self, diagnose: Callable[[], Awaitable[str | None]]) -> None:
        self._diagnose = diagnose
        self._slow_since: dict[object, tuple[float, str]] = {}
        self._watching: asyncio.Task[None] | None = None

    @contextmanager
    def during(self, request: str) -> Iterator[None]:
        """`request` names it for the user. It is empty for one that is meant to wait."""
        key = object()
        self._slow_since[key] = (time.monotonic(), request)
        self._watching = self._watching or asyncio.create_task(self._watch())
        try:
            yield
        finally:
            del self._slow_since[key]
            if not self._slow_since:
                self.close()

    def close(self) -> None:
        if self._watching:
            self._watching.cancel()
        self._watching = None

    async def _watch(self) -> None:
        said = None
        while True:
            await asyncio.sleep(_QUIET_SECONDS)
            cause = await self._diagnose()
            if cause is None:
                cause = self._slowest()
            if cause and cause != said:
                log.warning("Still waiting. %s", printable(cause))
            said = cause

    def _slowest(self) -> str:
        long_ago = time.monotonic() - 1.5 * _QUIET_SECONDS
        for since, request in self._slow_since.values():
            if request and since < long_ago:
                return f"Perdure is at work on {request}."
        return ""
