"""Work on sandboxes that no turn waits for. If a host is away, its reconciler starts the work again when it is back."""

from contextlib import suppress

from temporalio import workflow

from perdure.core.workflow_names import HALT, KEEP_AWAKE, SANDBOX
from perdure.workflows.calling import HostUnavailableError, history_is_long, run_activity, run_local_activity
from perdure.workflows.contract import HALT_COMMANDS, KEEP_SANDBOXES_AWAKE, LOCATE_SANDBOX, LOCATE_TURN, STOP_SANDBOX

_RENEWAL_SECONDS = 30


@workflow.defn(name=SANDBOX)
class StopSandbox:
    """Stops, removes or tidies a sandbox, as its row requests. Temporal runs one of these for a sandbox at a time."""

    @workflow.run
    async def run(self, sandbox: str) -> None:
        host = await run_local_activity(LOCATE_SANDBOX, sandbox, "Find the sandbox")
        with suppress(HostUnavailableError):
            await run_activity(STOP_SANDBOX, sandbox, "Stop, remove or tidy the sandbox", host)


@workflow.defn(name=HALT)
class Halt:
    """Kills the commands that could not be reached when their turn ended."""

    @workflow.run
    async def run(self, turn: str) -> None:
        host = await run_local_activity(LOCATE_TURN, turn, "Find the sandbox")
        with suppress(HostUnavailableError):
            await run_activity(HALT_COMMANDS, turn, "Stop running commands", host)


@workflow.defn(name=KEEP_AWAKE)
class KeepAwake:
    """While Perdure runs, it alone decides when a paid sandbox stops. Once it is gone, the provider's timer does."""

    @workflow.run
    async def run(self, subject: str) -> None:
        while await run_activity(KEEP_SANDBOXES_AWAKE, subject, "Renew the providers' timers"):
            await workflow.sleep(_RENEWAL_SECONDS, summary="Wait for the next renewal")
            if history_is_long():
                workflow.continue_as_new(subject)
