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
from perdure.core.workflow_names import CONVERSATION, TURN, workflow_id
from perdure.runtime.process import Runtime
from perdure.store import reconciling, turns
from perdure.workers import wanted
from perdure.workers.schedules import Schedules
from perdure.workers.temporal import Temporal
from perdure.workflows.contract import Child

log = logging.getLogger(__name__)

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

    async def run(self) -> None:
        """Side by side, so that a thousand schedules to write do not hold up a message."""
        await asyncio.gather(self._relay_wakes(), self._keep_workflows(), self._keep_schedules(), self._unstick())

    async def _relay_wakes(self) -> None:
        with self._runtime.notifications.subscribe(reconciling.WAKE_TOPIC) as subscription:
            while True:
                wakes = filter(None, await subscription.take(_AUDIT_SECONDS))
                await asyncio.gather(*(_attempt(self._wake(reconciling.Wake(**wake))) for wake in wakes))

    async def _wake(self, wake: reconciling.Wake) -> None:
        """A turn with no workflow is started. It was stopped or had begun before, so it cannot jump the queue."""
        if wake.session:
            await self._temporal.start(wanted.child(CONVERSATION, wake.session, wake.session, wake.kind), wake=True)
            return
        turn = await turns.progress(self._runtime.db, wake.turn)
        if not turn.finished_at:
            await self._temporal.start(wanted.child(TURN, turn.id, turn.session_id, turn.kind), wake=True)

    async def _keep_workflows(self) -> None:
        upkeep = _Interval(_UPKEEP_SECONDS)
        audit = _Interval(_AUDIT_SECONDS)
        with self._runtime.notifications.subscribe(reconciling.TOPIC) as subscription:
            was_asked = False
            while True:
                if was_asked or upkeep.is_due:
                    upkeep.restart()
                    await _attempt(self._start_missing(wanted.upkeep(self._runtime)))
                is_audit = audit.is_due
                succeeded = await _attempt(self._start_missing(wanted.unfinished(self._runtime, with_waiting=is_audit)))
                if is_audit and succeeded:
                    audit.restart()
                was_asked = await subscription.wait(_LOOK_SECONDS)

    async def _start_missing(self, finding: Awaitable[list[Child]]) -> None:
        children = await finding
        if not children:
            return
        running = await self._temporal.running()
        for child in children:
            if child.workflow == TURN:  # it has missed a wake
                await self._temporal.start(child, wake=True)
            elif workflow_id(child.workflow, child.subject) not in running:
                await self._temporal.start(child)

    async def _keep_schedules(self) -> None:
        schedules = Schedules(self._runtime.db, self._temporal)
        audit = _Interval(_AUDIT_SECONDS)
        with self._runtime.notifications.subscribe(reconciling.TOPIC) as subscription:
            removed_jobs: list[str] = []
            while True:
                await _attempt(schedules.update(removed_jobs))
                if audit.is_due and await _attempt(schedules.audit()):
                    audit.restart()
                removed_jobs = list(filter(None, await subscription.take(_LOOK_SECONDS)))

    async def _unstick(self) -> None:
        """Temporal offers a workflow to its last worker first, and waits. A new worker may replace a dead one."""
        with suppress(PerdureError):
            for work in await reconciling.under_way(self._runtime.db):
                await self._temporal.unstick(workflow_id(work.workflow, work.subject))


async def _attempt(step: Awaitable[None]) -> bool:
    """Whether it succeeded. The next look finds the same rows again, so a failure is only logged."""
    try:
        await step
    except Exception as error:
        is_outage = isinstance(error, RPCError | UnavailableError)
        log.warning("The reconciler will try again: %s", error, exc_info=not is_outage)
        return False
    return True
