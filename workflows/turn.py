"""A turn: ask the model, run its tools, and repeat until it answers.

Chats, sub-agents, reviews, jobs and batch items all run this loop, and a user's script takes the model's place in it.
It keeps nothing that is not also in Postgres, so starting it again with only the turn's id carries on from where the
turn was. That is what happens if the workflow breaks. Otherwise it ends as the turn does.
Limits on steps and money apply in `agent/model_step.py`, and reach the loop as a final reply or as a wait.
"""

import asyncio
from contextlib import suppress

from temporalio import workflow
from temporalio.exceptions import ApplicationError

from perdure.core.workflow_names import TURN, TURN_FAILED, WAKE_SIGNAL
from perdure.workflows.calling import (
    HostUnavailableError,
    history_is_long,
    run_activity,
    run_local_activity,
    start_child,
)
from perdure.workflows.contract import (
    BEGIN_TURN,
    CANCEL_WORKFLOW,
    CHECK_STOP,
    FINISH_TURN,
    FINISH_WRAPPED_TURN,
    HALT_COMMANDS,
    STOP_TURN,
    WRAP_UP,
    TurnEnd,
    TurnState,
)
from perdure.workflows.labels import Labels
from perdure.workflows.model_calls import ModelCalls
from perdure.workflows.script_calls import ScriptCalls
from perdure.workflows.tool_calls import ToolCalls
from perdure.workflows.wakes import Wakes

_CANCELLATION_SECONDS = 30


@workflow.defn(name=TURN)
class Turn:
    @workflow.init
    def __init__(self, turn: str) -> None:
        self._wakes = Wakes()
        self._labels = Labels(turn)

    @workflow.signal(name=WAKE_SIGNAL)
    def wake(self) -> None:
        self._wakes.count += 1

    @workflow.run
    async def run(self, turn: str) -> TurnEnd:
        course = asyncio.create_task(self._see_through(turn))
        try:
            await workflow.wait_condition(course.done)
        except asyncio.CancelledError:
            await run_local_activity(STOP_TURN, turn, "Stop, since the workflow was cancelled")
            self._wakes.count += 1
            await workflow.wait_condition(course.done)
        return await _end_as_the_turn_did(course.result())

    async def _see_through(self, turn: str) -> TurnEnd:
        state = await self._begin(turn)
        was_stopped = state.stopping or await self._work_unless_stopped(state)
        if was_stopped:
            with suppress(HostUnavailableError):  # the host kills them when it is back
                await run_activity(HALT_COMMANDS, turn, "Stop running commands", state.host)

        end = await run_local_activity(FINISH_TURN, turn, "Finish")
        if end.needs_wrapping_up:
            with suppress(HostUnavailableError):
                await run_activity(WRAP_UP, turn, "Run hooks, and record the changes", state.host)
            end = await run_local_activity(FINISH_WRAPPED_TURN, turn, "Finish")
        self._labels.end(end.cost)
        for child in end.afterwards:  # such as the review
            await start_child(child)
        return end

    async def _begin(self, turn: str) -> TurnState:
        while True:
            seen = self._wakes.count
            state = await run_local_activity(BEGIN_TURN, turn, "Begin")
            self._labels.begin(state.labels)
            if not state.queued:
                return state
            with self._labels.waiting_for("room"):
                await self._wakes.wait(seen, None, "Wait for room on a worker")

    async def _work(self, state: TurnState) -> None:
        if state.is_script:
            has_ended = await ScriptCalls(state, self._wakes, self._labels).run()
        else:
            has_ended = await self._converse(state)
        if not has_ended:
            workflow.continue_as_new(state.ref.turn)

    async def _converse(self, state: TurnState) -> bool:
        model = ModelCalls(state, self._wakes, self._labels)
        tools = ToolCalls(state, self._wakes, self._labels)
        if state.steps == 0:
            await tools.prepare_workspace()

        has_room = not history_is_long()
        while has_room:
            reply = await model.ask()
            if reply.is_final:
                await tools.run_check_script()
                return True
            has_room = not history_is_long()  # before the calls, or the histories of 0.1.0 would not replay
            await tools.run(reply.calls)
        return False

    async def _work_unless_stopped(self, state: TurnState) -> bool:
        """Returns whether the turn was stopped. A stop shows as a wake, or as an activity that may no longer write."""
        work = asyncio.create_task(self._work(state))
        seen = 0

        def needs_a_look() -> bool:
            return work.done() or self._wakes.count > seen

        while True:
            await workflow.wait_condition(needs_a_look)
            seen = self._wakes.count
            if work.done() and not _has_failed(work):
                work.result()  # passes on a continue-as-new
                return False
            if await run_local_activity(CHECK_STOP, state.ref, "Look for a stop"):
                work.cancel()
                await asyncio.gather(work, return_exceptions=True)
                return True
            if work.done():
                work.result()  # passes on a failure


async def _end_as_the_turn_did(end: TurnEnd) -> TurnEnd:
    if end.cause:
        raise ApplicationError(end.cause, end, type=TURN_FAILED, non_retryable=True)
    if end.status != "cancelled" or not end.turn:
        return end
    # The SDK ends a workflow as cancelled only once somebody has asked Temporal for that.
    if workflow.cancellation_reason() is None:
        await run_local_activity(CANCEL_WORKFLOW, end.turn, "Mark the workflow as cancelled")
        await workflow.sleep(_CANCELLATION_SECONDS, summary="Wait for the cancellation")
    raise asyncio.CancelledError


def _has_failed(work: asyncio.Task[None]) -> bool:
    """A continue-as-new is raised too, but is no `Exception`."""
    return isinstance(work.exception(), Exception)
