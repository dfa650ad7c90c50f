"""Watches one background command. Between looks it is a timer, which holds no worker."""

from contextlib import suppress

from temporalio import workflow

from perdure.core.workflow_names import WAKE_SIGNAL, WATCH
from perdure.workflows.calling import HostUnavailableError, history_is_long, run_activity, run_local_activity
from perdure.workflows.contract import CHECK_COMMAND, LOCATE_COMMAND
from perdure.workflows.wakes import Wakes

_BEATS = (0.5, 1, 2, 4, 8, 16)  # in seconds


@workflow.defn(name=WATCH)
class Watch:
    def __init__(self) -> None:
        self._wakes = Wakes()

    @workflow.signal(name=WAKE_SIGNAL)
    def wake(self) -> None:
        self._wakes.count += 1

    @workflow.run
    async def run(self, command: str) -> None:
        host = await run_local_activity(LOCATE_COMMAND, command, "Find the command")
        began = workflow.time()
        seen = 0
        while not history_is_long():
            await self._wakes.wait(seen, _pause(workflow.time(), began), "Wait for the command")
            seen = self._wakes.count
            with suppress(HostUnavailableError):
                if await run_activity(CHECK_COMMAND, command, "Look at the command", host):
                    return
        workflow.continue_as_new(command)


def _pause(now: float, began: float) -> float:
    """Longer as the command ages. All watches wake on the same beats of the clock, so they can share a poll."""
    beat = max((each for each in _BEATS if 4 * each <= now - began), default=_BEATS[0])
    return max(beat - now % beat, 0.01)
