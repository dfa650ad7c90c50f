"""Finds the turn that keeps killing the worker, among the many that were merely under way when it died.

A worker keeps a file of the turns that it is at work on, and whoever finds that file unlocked counts a crash for each.
Turns with crashes then run in ever narrower lanes, so the count goes on rising only for the one that causes them.
"""

import asyncio
import fcntl
import logging
import os
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext, suppress
from pathlib import Path

from perdure.core.ids import token
from perdure.runtime.process import Runtime
from perdure.store import calls, turns

log = logging.getLogger(__name__)

SUSPECT_AT = 2
MOST_CRASHES = 6
_WIDE_LANE = 16


class Crashes:
    def __init__(self, runtime: Runtime) -> None:
        self._db = runtime.db
        self._folder = runtime.home.folder("run/at-work")
        self._at_work: Counter[str] = Counter()
        self._suspects: set[str] = set()
        self._wide_lane = asyncio.Semaphore(_WIDE_LANE)
        self._single_lane = asyncio.Lock()

        self._path = self._folder / token(12)
        staged = self._folder / f".{self._path.name}"  # nobody looks at it until it is locked
        self._file = os.open(staged, os.O_WRONLY | os.O_CREAT, 0o600)
        fcntl.flock(self._file, fcntl.LOCK_EX)
        staged.rename(self._path)

    def suspects(self, turn_id: str) -> bool:
        return turn_id in self._suspects

    @asynccontextmanager
    async def at_work_on(self, turn_id: str) -> AsyncIterator[None]:
        async with await self._lane_for(turn_id):
            self._note(turn_id, 1)
            try:
                yield
            finally:
                self._note(turn_id, -1)

    async def investigate(self) -> None:
        """Count the crashes of this home's dead workers, and learn of those that other workers have counted."""
        for path in self._folder.glob("[!.]*"):
            with suppress(FileNotFoundError, BlockingIOError):
                await self._count(path)
        self._suspects = set(await turns.with_crashes(self._db, SUSPECT_AT))

    async def aclose(self) -> None:
        self._path.unlink(missing_ok=True)
        os.close(self._file)

    async def _lane_for(self, turn_id: str) -> AbstractAsyncContextManager[object]:
        if not self.suspects(turn_id):
            return nullcontext()
        crashes = (await turns.progress(self._db, turn_id)).crashes
        if crashes > SUSPECT_AT:
            return self._single_lane
        if crashes == SUSPECT_AT:
            return self._wide_lane
        return nullcontext()

    def _note(self, turn_id: str, change: int) -> None:
        self._at_work[turn_id] += change
        if not self._at_work[turn_id]:
            del self._at_work[turn_id]
        with suppress(OSError):  # a full disk is no reason to stop
            os.ftruncate(self._file, os.pwrite(self._file, " ".join(self._at_work).encode(), 0))

    async def _count(self, path: Path) -> None:
        with path.open("r+") as record:
            fcntl.flock(record, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if not path.exists():
                return  # another worker has just counted it
            for turn_id in record.read().split():
                await self._count_for(turn_id)
            path.unlink()

    async def _count_for(self, turn_id: str) -> None:
        async with self._db.transaction() as tx:
            if await turns.count_crash(tx, turn_id) < MOST_CRASHES:
                return
            doing = "; ".join(call.summary for call in await calls.unfinished(tx, turn_id)) or "a model call"
            error = (
                f"The worker died {MOST_CRASHES} times in a row while it was at work on {turn_id} ({doing}), "
                "so the turn was given up. See `perdure logs worker` and `perdure logs supervisor`."
            )
            log.error(error)
            await turns.change(tx, turn_id, error=error)
            await turns.request_stop(tx, turn_id)
