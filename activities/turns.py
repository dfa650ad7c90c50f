"""The activities of conversations, turns and fan-outs."""

from collections.abc import Sequence

from temporalio import activity
from temporalio.client import WorkflowExecutionStatus
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError
from temporalio.service import RPCError, RPCStatusCode

from perdure.agent import (
    checks,
    fanouts,
    interruptions,
    labels,
    lifecycle,
    model_step,
    preparation,
    summaries,
    tool_step,
)
from perdure.agent.scripts import step as script_step
from perdure.runtime.process import Runtime
from perdure.schemas.turns import TurnRef
from perdure.workflows.contract import (
    NAMED_CALL,
    CallOutcome,
    CallRequest,
    Children,
    ModelOutcome,
    ModelRequest,
    Page,
    ScriptStep,
    Spent,
    TurnEnd,
    TurnState,
)


class TurnActivities:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    @activity.defn
    async def next_turn(self, session: str) -> Children:
        return await lifecycle.next_turn(self._runtime, session)

    @activity.defn
    async def begin_turn(self, turn: str) -> TurnState:
        run = str(activity.info().workflow_run_id)
        earlier_run = await lifecycle.last_run(self._runtime, turn)
        if earlier_run not in ("", run) and await _was_terminated(earlier_run):
            await interruptions.stop_turn(self._runtime, turn)
        return await lifecycle.begin(self._runtime, turn, run)

    @activity.defn
    async def prepare_turn(self, request: CallRequest) -> CallOutcome:
        return await preparation.prepare(self._runtime, request)

    @activity.defn
    async def run_script(self, request: CallRequest) -> CallOutcome:
        return await checks.run(self._runtime, request)

    @activity.defn
    async def check_stop(self, ref: TurnRef) -> bool:
        return await lifecycle.is_stopped(self._runtime, ref.turn)

    @activity.defn
    async def stop_turn(self, turn: str) -> bool:
        await interruptions.stop_turn(self._runtime, turn)
        return True

    @activity.defn
    async def cancel_workflow(self, turn: str) -> bool:
        info = activity.info()
        await activity.client().get_workflow_handle(str(info.workflow_id), run_id=info.workflow_run_id).cancel()
        return True

    @activity.defn
    async def read_cost(self, turn: str) -> Spent:
        return Spent(await labels.cost_of(self._runtime, turn))

    @activity.defn
    async def ask_model(self, request: ModelRequest) -> ModelOutcome:
        return await model_step.ask(self._runtime, request)

    @activity.defn
    async def summarise(self, request: ModelRequest) -> ModelOutcome:
        return await model_step.summarise(self._runtime, request)

    @activity.defn
    async def compact(self, request: ModelRequest) -> bool:
        """A workflow that 0.1.0 left here goes on to its next step, which asks for the summary again."""
        return False

    @activity.defn
    async def run_tool(self, request: CallRequest) -> CallOutcome:
        return await tool_step.run(self._runtime, request, activity.wait_for_worker_shutdown)

    @activity.defn(dynamic=True)
    async def run_named_call(self, arguments: Sequence[RawValue]) -> CallOutcome:
        if not activity.info().activity_type.startswith(NAMED_CALL):
            raise ApplicationError("This worker's version has no such activity.", type="NotFoundError")
        return await self.run_tool(activity.payload_converter().from_payload(arguments[0].payload, CallRequest))

    @activity.defn
    async def advance_script(self, request: CallRequest) -> ScriptStep:
        return await script_step.advance(self._runtime, request.ref)

    @activity.defn
    async def report_host_away(self, ref: TurnRef) -> bool:
        await lifecycle.report_host_away(self._runtime, ref.turn)
        return True

    @activity.defn
    async def finish_turn(self, turn: str) -> TurnEnd:
        return await lifecycle.finish_unless_open(self._runtime, turn)

    @activity.defn
    async def wrap_up(self, turn: str) -> bool:
        await lifecycle.wrap_up(self._runtime, turn)
        return True

    @activity.defn
    async def finish_wrapped_turn(self, turn: str) -> TurnEnd:
        return await lifecycle.finish(self._runtime, turn)

    @activity.defn
    async def next_members(self, fanout: str) -> Page:
        return await fanouts.next_members(self._runtime, fanout)

    @activity.defn
    async def has_ended(self, turn: str) -> bool:
        return await lifecycle.has_ended(self._runtime, turn)

    @activity.defn
    async def compact_session(self, compaction: str) -> int:
        return await summaries.compact_on_request(self._runtime, int(compaction))


async def _was_terminated(run: str) -> bool:
    """Whether somebody ended that run of the current workflow. One that Temporal has lost was not."""
    try:
        found = await activity.client().get_workflow_handle(str(activity.info().workflow_id), run_id=run).describe()
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise
        return False
    return found.status == WorkflowExecutionStatus.TERMINATED
