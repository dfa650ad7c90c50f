"""How a turn runs calls: in order or side by side, through approvals, sub-agents and outages of the sandbox."""

import asyncio
from dataclasses import replace
from itertools import groupby

from temporalio import workflow

from perdure.workflows.calling import HostUnavailableError, run_activity, run_child, run_local_activity
from perdure.workflows.contract import (
    NAMED_CALL,
    PREPARE_TURN,
    REPORT_HOST_AWAY,
    RUN_SCRIPT,
    RUN_TOOL,
    Activity,
    Call,
    CallOutcome,
    CallRequest,
    TurnState,
)
from perdure.workflows.labels import Labels
from perdure.workflows.wakes import Wakes

CallActivity = Activity[CallRequest, CallOutcome]

_LONGEST_PAUSE = 15
# An attempt that lasted this long had reached the sandbox, so the outage is a new one.
_REACHED_SECONDS = 60


class ToolCalls:
    def __init__(self, state: TurnState, wakes: Wakes, labels: Labels) -> None:
        self._state = state
        self._wakes = wakes
        self._labels = labels

    async def prepare_workspace(self) -> None:
        if self._state.setup:
            await self._perform(RUN_SCRIPT, Call("setup", "Set up the task", in_sandbox=True))
        await self._perform(PREPARE_TURN, Call("", "Read the workspace", quick=True, in_sandbox=True))

    async def run_check_script(self) -> None:
        if self._state.check:
            await self._perform(RUN_SCRIPT, Call("check", "Check the answer", in_sandbox=True))

    async def run(self, calls: list[Call]) -> None:
        """Neighbours that are independent run side by side; the rest run in the model's order."""
        for parallel, group in groupby(calls, key=lambda call: call.parallel):
            neighbours = list(group)
            if parallel and len(neighbours) > 1:
                await asyncio.gather(*(self._perform(RUN_TOOL, call) for call in neighbours))
            else:
                for call in neighbours:
                    await self._perform(RUN_TOOL, call)

    async def _perform(self, activity: CallActivity, call: Call) -> None:
        """Run a call until it has a result, doing whatever it asks for on the way."""
        away = 0
        host_was_away = False
        while True:
            seen = self._wakes.count
            try:
                begin_locally = call.quick and not away and not host_was_away
                outcome = await self._attempt(activity, call, begin_locally, away)
            except HostUnavailableError:
                await self._wait_for_host(tell_user=not host_was_away)
                host_was_away = True
                continue

            if outcome.next == "done":
                return
            if outcome.child:
                with self._labels.waiting_for("sub-agents"):
                    await run_child(outcome.child)
                await self._labels.read_cost()
            elif outcome.next == "away":
                if outcome.seconds > _REACHED_SECONDS:
                    away = 0
                away += 1
                with self._labels.waiting_for("sandbox"):
                    await workflow.sleep(min(away, _LONGEST_PAUSE), summary="Wait for the sandbox")
            else:
                with self._labels.waiting_for(outcome.waits_for):
                    await self._wakes.wait(seen, max(outcome.seconds, 0.05), "Wait for the user")

    async def _attempt(self, activity: CallActivity, call: Call, begin_locally: bool, away: int) -> CallOutcome:
        """Most calls end within a moment. A regular activity, which heartbeats, takes over one that does not."""
        ref = self._state.ref
        if begin_locally:
            named = activity
            if activity is RUN_TOOL and self._state.labels:
                named = replace(activity, name=NAMED_CALL + call.summary)
            outcome = await run_local_activity(named, CallRequest(ref, call.id, quick=True), call.summary)
            if outcome.next != "slow":
                return outcome
        self._labels.show()  # the cost so far, since the call may take hours
        host = self._state.host if call.in_sandbox else ""
        return await run_activity(activity, CallRequest(ref, call.id, away=away), call.summary, host)

    async def _wait_for_host(self, tell_user: bool) -> None:
        host = self._state.host
        if tell_user:
            await run_local_activity(REPORT_HOST_AWAY, self._state.ref, f"Say that {host} is away")
        with self._labels.waiting_for("sandbox"):
            await workflow.sleep(5, summary=f"Wait for {host}")
