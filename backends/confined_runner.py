"""Follows confined commands cheaply. A look from inside costs several programs, and most looks find nothing new."""

import asyncio
import os
from dataclasses import replace

from cachetools import TTLCache

from perdure.backends.runner import Look, Pauses, Progress, Runner

# Those seen running, by their claim. One that dies without a trace is noticed once its entry has expired.
_RUNNING: TTLCache[str, Progress] = TTLCache(10_000, ttl=10)


class ConfinedRunner(Runner):
    async def poll_all(self, looks: list[Look], wait: Pauses) -> list[Progress]:
        unchanged = _unchanged(looks)
        for pause in wait:
            if not unchanged:
                break
            await asyncio.sleep(float(pause))
            unchanged = _unchanged(looks)
            wait = wait[1:]
        if unchanged:
            return unchanged
        found = await super().poll_all(looks, wait)
        for look, progress in zip(looks, found, strict=True):
            if progress.state == "running":
                _RUNNING[look.folder] = replace(progress, output=b"")
        return found


def _unchanged(looks: list[Look]) -> list[Progress]:
    """What was last seen of each, or nothing if any has news. Only names and sizes are read, never content."""
    found = []
    for look in looks:
        last = _RUNNING.get(look.folder)
        if not last or any(os.path.lexists(f"{look.folder}/{name}") for name in ("exit", "ended")):
            return []
        try:
            size = os.lstat(f"{look.folder}/output").st_size
        except OSError:
            return []
        if look.most and size > look.offset:
            return []
        found.append(replace(last, size=size))
    return found
