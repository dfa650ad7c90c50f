"""One workflow a session. It runs the session's turns in order, and ends when none is left."""

from temporalio import workflow

from perdure.core.requests import CONVERSATION, NEXT_TURN, WAKE
from perdure.workflows.calling import history_is_long, quick, run_child


@workflow.defn(name=CONVERSATION)
class Conversation:
    def __init__(self) -> None:
        self._woken = False

    @workflow.signal(name=WAKE)
    def wake(self) -> None:
        self._woken = True

    @workflow.run
    async def run(self, session: str) -> None:
        while not history_is_long():
            self._woken = False
            waiting = await quick(NEXT_TURN, session, "Read the inbox")
            if waiting.children:
                await run_child(waiting.children[0])
            elif not self._woken:
                return
        workflow.continue_as_new(session)
