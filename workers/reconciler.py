"""Makes Temporal match the rows: it starts the workflows that they call for, and does none of the work itself.

A notification makes it look at once. It also looks every few seconds, which covers a lost notification and the loss of
Temporal's data. With nothing to do, a look costs Temporal no call.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable
from contextlib import suppress

from temporalio.service import RPCError

from perdure.core.errors import PerdureError, UnavailableError
from perdure.core.workflow_names import TURN, WATCH
from perdure.jobs.triggers import FileWatcher
from perdure.runtime import admission
from perdure.runtime.crashes import Crashes
from perdure.runtime.process import Runtime
from perdure.store import admissions, events, reconciling, turns
from perdure.workers import wanted
from perdure.workers.interruptions import Interruptions
from perdure.workers.schedules import Schedules
from perdure.workers.starting import history_days
from perdure.workers.temporal import Temporal
from perdure.workflows.contract import Child

log = logging.getLogger(__name__)

_CHECKED_AGAIN = 20
_QUEUE_SECONDS = 0.5
_LOOK_SECONDS = 2
_UPKEEP_SECONDS = 10
_AUDIT_SECONDS = 300


class _Interval:
    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._due = 0.0

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._due

    def restart(self) -> None:
        self._due = time.monotonic() + self._seconds


class Reconciler:
    def __init__(self, runtime: Runtime, temporal: Temporal) -> None:
        self._runtime = runtime
        self._temporal = temporal
        self._interruptions = Interruptions(runtime, temporal)
        self._has_queue = False
        self._seen_running: list[Child] = []

    async def run(self) -> None:
        """Side by side, so that a thousand schedules to write do not hold up a message."""
        await asyncio.gather(
            self._admit_turns(),
            self._relay_wakes(),
            self._keep_workflows(),
            self._keep_schedules(),
            self._watch_files(),
            self._unstick(),
        )

    async def _admit_turns(self) -> None:
        with self._runtime.notifications.subscribe(admissions.TOPIC, events.END_TOPIC) as subscription:
            while True:
                await _attempt(self._admit())
                await subscription.wait(_QUEUE_SECONDS if self._has_queue else _LOOK_SECONDS)

    async def _admit(self) -> None:
        admitted, self._has_queue = await admission.admit(self._runtime)
        children = [wanted.for_admitted(turn) for turn in admitted]
        await asyncio.gather(*(self._temporal.start(child, wake=True) for child in children))

    async def _relay_wakes(self) -> None:
        with self._runtime.notifications.subscribe(reconciling.WAKE_TOPIC) as subscription:
            while True:
                wakes = filter(None, await subscription.take(_AUDIT_SECONDS))
                await asyncio.gather(*(_attempt(self._relay(wake)) for wake in wakes))

    async def _relay(self, wake: dict[str, str]) -> None:
        if "turn" in wake:
            await self._wake(wake["turn"])
        elif "command" in wake:
            await self._temporal.start(wanted.child(WATCH, wake["command"], wake["session"], ""), wake=True)

    async def _wake(self, turn_id: str) -> None:
        """A turn with no workflow is started. It was stopped or had begun before, so it cannot jump the queue."""
        turn = await turns.progress(self._runtime.db, turn_id)
        if not turn.finished_at:
            await self._temporal.start(wanted.child(TURN, turn.id, turn.session_id, turn.kind), wake=True)

    async def _keep_workflows(self) -> None:
        upkeep = _Interval(_UPKEEP_SECONDS)
        audit = _Interval(_AUDIT_SECONDS)
        with self._runtime.notifications.subscribe(reconciling.TOPIC) as subscription:
            was_asked = False
            while True:
                await _attempt(self._runtime.shared(Crashes).investigate())
                if was_asked or upkeep.is_due:
                    upkeep.restart()
                    await _attempt(self._start_upkeep())
                is_audit = audit.is_due
                if await _attempt(self._start_unfinished(is_audit)) and is_audit:
                    audit.restart()
                was_asked = await subscription.wait(_LOOK_SECONDS)

    async def _start_upkeep(self) -> None:
        await self._start_missing(await wanted.upkeep(self._runtime))

    async def _start_unfinished(self, is_audit: bool) -> None:
        """Of the workflows that were seen running, a look checks a few in turn, and all if one of those is gone."""
        children = await wanted.unfinished(self._runtime, with_waiting=is_audit)
        if children or await turns.any_unfinished(self._runtime.db):
            await _attempt(self._interruptions.look())
        for child in children:
            if child.workflow == TURN:  # it has missed a wake
                await self._temporal.start(child, wake=True)

        others = dict.fromkeys(child for child in children if child.workflow != TURN)
        known = [child for child in self._seen_running if child in others]
        checked = known[:_CHECKED_AGAIN]
        rest = known[_CHECKED_AGAIN:]
        new = list(others.keys() - known)
        missing = await self._start_missing([*new, *checked])
        if is_audit or set(missing) & set(checked):
            await self._start_missing(rest)
        self._seen_running = [*rest, *checked, *(child for child in new if child not in missing)]

    async def _start_missing(self, children: list[Child]) -> list[Child]:
        """Returns those that were not running."""
        by_id = {self._temporal.id_of(child.workflow, child.subject): child for child in children}
        running = await self._temporal.running(list(by_id))
        missing = [child for name, child in by_id.items() if name not in running]
        for child in missing:
            await self._temporal.start(child)
        return missing

    async def _keep_schedules(self) -> None:
        schedules = Schedules(self._runtime.db, self._temporal)
        audit = _Interval(_AUDIT_SECONDS)
        with self._runtime.notifications.subscribe(reconciling.TOPIC) as subscription:
            removed_jobs: list[str] = []
            while True:
                await _attempt(schedules.update(removed_jobs))
                if audit.is_due and await _attempt(schedules.audit()):
                    audit.restart()
                    await _attempt(self._keep_histories())
                removed_jobs = list(filter(None, await subscription.take(_LOOK_SECONDS)))

    async def _keep_histories(self) -> None:
        if days := history_days(self._runtime.home):
            await self._temporal.keep_histories(days)

    async def _watch_files(self) -> None:
        watcher = FileWatcher(self._runtime)
        while True:
            await _attempt(watcher.look())
            await asyncio.sleep(_LOOK_SECONDS)

    async def _unstick(self) -> None:
        """Temporal offers a workflow to its last worker first, and waits. A new worker may replace a dead one."""
        with suppress(PerdureError):
            for work in await reconciling.under_way(self._runtime.db):
                await self._temporal.unstick(self._temporal.id_of(work.workflow, work.subject))


async def _attempt(step: Awaitable[None]) -> bool:
    """Whether it succeeded. The next look finds the same rows again, so a failure is only logged."""
    try:
        await step
    except Exception as error:
        is_outage = isinstance(error, RPCError | UnavailableError)
        log.warning("The reconciler will try again: %s", error, exc_info=not is_outage)
        return False
    return True
