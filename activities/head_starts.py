"""Work that begins before the workflow asks for it, so that Temporal's round trip costs the turn no time."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from perdure.runtime.process import Runtime

# Work that has ended has left its result in rows, so forgetting it loses nothing.
_KEPT_SECONDS = 0.6


def _begun(_: Runtime) -> dict[object, asyncio.Future[Any]]:
    return {}


def give(runtime: Runtime, request: object, work: Callable[[], Awaitable[Any]]) -> None:
    """Begin what `request` will ask for, unless that is under way."""
    begun = runtime.shared(_begun)
    if request in begun and not begun[request].done():
        return
    task = begun[request] = asyncio.ensure_future(work())

    def forget() -> None:
        if begun.get(request) is task:
            del begun[request]

    def ended(_: object) -> None:
        if not task.cancelled():
            task.exception()  # the workflow's own attempt meets it again, and reports it
        asyncio.get_running_loop().call_later(_KEPT_SECONDS, forget)

    task.add_done_callback(ended)


async def join(runtime: Runtime, request: object) -> Any:
    """The outcome of the head start that `request` had on this worker, or None if it had none."""
    task = runtime.shared(_begun).pop(request, None)
    return await task if task else None
