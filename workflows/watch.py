"""Watches one background command. Between looks it is a timer, which holds no worker."""

from contextlib import suppress

from temporalio import workflow

from perdure.core.workflow_names import WATCH
from perdure.workflows.calling import HostUnavailableError, history_is_long, run_activity, run_local_activity
from perdure.workflows.contract import CHECK_COMMAND, LOCATE_COMMAND

_LONGEST_PAUSE = 15


@workflow.defn(name=WATCH)
class Watch:
    @workflow.run
    async def run(self, command: str) -> None:
        host = await run_local_activity(LOCATE_COMMAND, command, "Find the command")
        pause = 0.5
        while not history_is_long():
            await workflow.sleep(pause, summary="Wait for the command")
            with suppress(HostUnavailableError):
                if await run_activity(CHECK_COMMAND, command, "Look at the command", host):
                    return
            pause = min(pause * 1.2, _LONGEST_PAUSE)
        workflow.continue_as_new(command)
