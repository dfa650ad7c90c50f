"""Watches one background command. Between looks it is a timer, which holds no worker."""

from contextlib import suppress

from temporalio import workflow

from perdure.core import watching
from perdure.workflows.calling import HostUnavailableError, history_is_long, long, quick

_LONGEST_PAUSE = 15


@workflow.defn(name=watching.WATCH)
class Watch:
    @workflow.run
    async def run(self, command: str) -> None:
        host = await quick(watching.LOCATE_COMMAND, command, "Find the command")
        pause = 0.5
        while not history_is_long():
            await workflow.sleep(pause, summary="Wait for the command")
            with suppress(HostUnavailableError):
                if await long(watching.CHECK_COMMAND, command, "Look at the command", host):
                    return
            pause = min(pause * 1.2, _LONGEST_PAUSE)
        workflow.continue_as_new(command)
