"""Runs each activity once at a time, however often Temporal gives up on a slow worker and hands it out again.

Temporal cannot tell a slow worker from a dead one. So an execution outlives the attempt that began it. The next attempt
joins it if it comes to the same worker, and waits for its claim if it comes to another.
"""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

from temporalio import activity

from perdure.core.errors import NotFoundError, SupersededError, UnavailableError
from perdure.schemas.turns import TurnRef
from perdure.store import turns
from perdure.store.claims import Claims
from perdure.store.database import Database

Work = Callable[[], Coroutine[Any, Any, Any]]

_LOOK_SECONDS = 0.3


class Executions:
    def __init__(self, db: Database) -> None:
        self._db = db
        self.claims = Claims(db.url)
        self._running: dict[str, asyncio.Task[Any]] = {}
        self._chores: set[asyncio.Task[None]] = set()
        self._is_draining = False

    async def join(self, work: Work, ref: TurnRef | None) -> Any:
        """The result of the current activity, whose `work` is begun unless it is under way."""
        info = activity.info()
        name = f"{info.workflow_run_id}/{info.activity_id}"
        if name not in self._running:
            if self._is_draining:
                raise UnavailableError("The worker is shutting down.")
            self._running[name] = asyncio.create_task(self._execute(name, work))
        execution = self._running[name]
        try:
            await asyncio.wait([execution])
        except asyncio.CancelledError:
            if not _has_timed_out():
                execution.cancel()
                raise
            self._in_background(self._see_through(execution, ref))
            raise UnavailableError("The worker was too slow for this attempt. The next one joins its work.") from None
        if execution.cancelled():
            raise UnavailableError("The worker is shutting down, or the turn was stopped.")
        return execution.result()

    async def drain(self, seconds: float) -> None:
        """Let what is under way finish, and cancel what is left after `seconds`."""
        self._is_draining = True
        if self._running:
            await asyncio.wait(self._running.values(), timeout=seconds)
        while self._running:
            for execution in self._running.values():
                execution.cancel()
            await asyncio.wait(self._running.values())

    async def _execute(self, name: str, work: Work) -> Any:
        try:
            while not await self.claims.take(name):
                await asyncio.sleep(_LOOK_SECONDS)
            try:
                return await work()
            finally:
                self._in_background(self.claims.release(name))
        finally:
            del self._running[name]

    async def _see_through(self, execution: asyncio.Task[Any], ref: TurnRef | None) -> None:
        """Temporal says the same of an attempt that timed out and of one whose workflow has ended. The row decides."""
        while not execution.done():
            if ref and await self._is_superseded(ref):
                execution.cancel()
            await asyncio.wait([execution], timeout=_LOOK_SECONDS)
        if not execution.cancelled():
            execution.exception()  # the next attempt meets it again, if it lasts

    async def _is_superseded(self, ref: TurnRef) -> bool:
        try:
            turns.require_current(ref, await turns.progress(self._db, ref.turn))
        except (SupersededError, NotFoundError):
            return True
        except UnavailableError:
            return False
        return False

    def _in_background(self, chore: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(chore)
        self._chores.add(task)
        task.add_done_callback(self._chores.discard)


def _has_timed_out() -> bool:
    why = activity.cancellation_details()
    return bool(why and (why.timed_out or why.not_found) and not why.cancel_requested)
