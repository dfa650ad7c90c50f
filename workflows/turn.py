"""A turn: ask the model, run its tools, and repeat until it answers.

Chats, sub-agents, reviews, jobs and batch items all run this loop. It keeps nothing that is not also in Postgres,
so starting it again with only the turn's id carries on from where the turn was.
"""

import asyncio
from contextlib import suppress
from functools import partial
from itertools import groupby

from temporalio import workflow

from perdure.core import requests as r
from perdure.workflows.calling import HostUnavailableError, history_is_long, long, quick, run_child, start_child


@workflow.defn(name=r.TURN)
class Turn:
    def __init__(self) -> None:
        self._wakes = 0

    @workflow.signal(name=r.WAKE)
    def wake(self) -> None:
        """Says only "look again". What happened, a stop or a decision, is in a row."""
        self._wakes += 1

    @workflow.run
    async def run(self, turn: str) -> r.TurnEnd:
        state = await quick(r.BEGIN_TURN, turn, "Begin")
        if state.stopping or await self._work_unless_stopped(state):
            with suppress(HostUnavailableError):  # the host kills them when it is back
                await long(r.HALT_COMMANDS, turn, "Stop running commands", state.host)
        end = await quick(r.FINISH_TURN, turn, "Finish")
        for child in end.afterwards:
            await start_child(child)
        return end

    async def _work_unless_stopped(self, state: r.TurnState) -> bool:
        """Returns whether the turn was stopped."""
        work = asyncio.create_task(self._work(state))
        seen = 0
        while True:
            await workflow.wait_condition(partial(self._woken_since, seen, work))
            seen = self._wakes
            if work.done() and not work.exception():
                if not work.result():
                    workflow.continue_as_new(state.ref.turn)
                return False
            if await quick(r.CHECK_STOP, state.ref, "Look for a stop"):
                work.cancel()
                await asyncio.gather(work, return_exceptions=True)
                return True
            if work.done():
                work.result()

    async def _work(self, state: r.TurnState) -> bool:
        """Returns False if the turn must go on with a fresh history."""
        if state.steps == 0:
            if state.setup:
                await self._perform(r.RUN_SCRIPT, r.Call("setup", "Set up the task", in_sandbox=True), state)
            await self._perform(r.PREPARE_TURN, r.Call("", "Read the workspace", quick=True, in_sandbox=True), state)
        request = r.ModelRequest(state.ref)
        step = state.steps
        after = ""
        promised = False  # the next model call may have begun already
        summarising = False
        # A wait for the provider is not broken off, since its count of failures lives here.
        while promised or request.failures or not history_is_long():
            seen = self._wakes
            if summarising:
                outcome = await long(r.SUMMARISE, request, "Compact the context")
            else:
                outcome = await long(r.ASK_MODEL, request, f"Model, step {step + 1}{after}")
            promised = outcome.next == "tools" and not history_is_long()
            if outcome.next == "end":
                if state.check:
                    await self._perform(r.RUN_SCRIPT, r.Call("check", "Check the answer", in_sandbox=True), state)
                return True
            if outcome.next == "tools":
                request = r.ModelRequest(state.ref, request.model)
                step = outcome.step
                # The UI's timeline shows no summary on a local activity, so the next step names the quick calls.
                after = ", after " + "; ".join(call.summary for call in outcome.calls)[:90]
                await self._run_calls(outcome.calls, state, request if promised else None)
            elif outcome.next in ("summarise", "ask"):
                summarising = outcome.next == "summarise"
                request = r.ModelRequest(state.ref, request.model)
            elif outcome.next == "compact":
                await long(r.COMPACT, request, "Compact the context")
            elif outcome.next == "fallback":
                summarising = False
                request = r.ModelRequest(state.ref, request.model + 1)
            elif outcome.next == "budget":
                await self._wait_for_wake(seen, outcome.delay or None, "Wait for the budget")
                request = r.ModelRequest(state.ref, request.model)
            else:
                await workflow.sleep(outcome.delay, summary="Wait for the provider")
                waited = request.waited + outcome.took + outcome.delay
                request = r.ModelRequest(state.ref, request.model, request.failures + 1, waited)
        return False

    async def _run_calls(self, calls: list[r.Call], state: r.TurnState, then: r.ModelRequest | None) -> None:
        """Neighbours that are independent run side by side; the rest run in the model's order."""
        for parallel, group in groupby(calls, key=lambda call: call.parallel):
            if len(neighbours := list(group)) > 1 and parallel:
                await asyncio.gather(*(self._perform(r.RUN_TOOL, call, state) for call in neighbours))
            else:
                for call in neighbours:
                    await self._perform(r.RUN_TOOL, call, state, then if call is calls[-1] else None)

    async def _perform(
        self,
        activity: r.Activity[r.CallRequest, r.CallOutcome],
        call: r.Call,
        state: r.TurnState,
        then: r.ModelRequest | None = None,
    ) -> None:
        """Run a call until it has a result, doing whatever it asks for on the way."""
        away = 0
        told = False
        while True:
            seen = self._wakes
            outcome = r.CallOutcome("slow")
            if call.quick and not away and not told:
                outcome = await quick(activity, r.CallRequest(state.ref, call.id, quick=True, then=then), call.summary)
            try:
                if outcome.next == "slow":
                    request = r.CallRequest(state.ref, call.id, away=away)
                    outcome = await long(activity, request, call.summary, state.host if call.in_sandbox else "")
            except HostUnavailableError:
                told = told or await quick(r.REPORT_HOST_AWAY, state.ref, f"Say that {state.host} is away")
                await workflow.sleep(5, summary=f"Wait for {state.host}")
                continue
            if outcome.next == "done":
                return
            if outcome.child:
                await run_child(outcome.child)
            elif outcome.next == "away":
                away = 1 if outcome.seconds > 60 else away + 1  # a long attempt had reached the sandbox
                await workflow.sleep(min(away, 15), summary="Wait for the sandbox")
            else:
                await self._wait_for_wake(seen, max(outcome.seconds, 0.05), "Wait for the user")

    async def _wait_for_wake(self, seen: int, seconds: float | None, summary: str) -> None:
        with suppress(TimeoutError):
            await workflow.wait_condition(partial(self._woken_since, seen), timeout=seconds, timeout_summary=summary)

    def _woken_since(self, seen: int, work: "asyncio.Task[bool] | None" = None) -> bool:
        return self._wakes > seen or bool(work and work.done())
