"""One workflow a session. It runs the session's turns in order, and ends when none is admitted."""

from temporalio import workflow

from perdure.core.workflow_names import CONVERSATION, WAKE_SIGNAL
from perdure.workflows.calling import history_is_long, run_child, run_local_activity
from perdure.workflows.contract import NEXT_TURN


@workflow.defn(name=CONVERSATION)
class Conversation:
    def __init__(self) -> None:
        self._woken = False

    @workflow.signal(name=WAKE_SIGNAL)
    def wake(self) -> None:
        self._woken = True

    @workflow.run
    async def run(self, session: str) -> None:
        while not history_is_long():
            self._woken = False
            waiting = await run_local_activity(NEXT_TURN, session, "Read the inbox")
            if waiting.children:
                has_run = await run_child(waiting.children[0])
                # A turn that is no child of this run can only be polled, and waiting must be free.
                if has_run or not waiting.waits:
                    continue
            if not self._woken:
                return
        workflow.continue_as_new(session)
