"""How a turn runs a script: advance it, perform the calls that it asks for, and wait until one of them ends."""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import suppress
from functools import partial
from typing import Any

from temporalio import workflow

from perdure.workflows.calling import has_come_to_its_end, history_is_long, run_activity, start_child
from perdure.workflows.contract import ADVANCE_SCRIPT, Call, CallRequest, Child, ScriptStep, TurnState
from perdure.workflows.labels import Labels
from perdure.workflows.tool_calls import ToolCalls
from perdure.workflows.wakes import Wakes

# A new run spends events on every call that it adopts, and must have room beyond those.
_EVENTS_A_CALL = 30
_ADOPTED_SECONDS = 300


class ScriptCalls:
    def __init__(self, state: TurnState, wakes: Wakes, labels: Labels) -> None:
        self._state = state
        self._wakes = wakes
        self._labels = labels
        self._tools = ToolCalls(state, wakes, labels)
        self._had_agents = False
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._ended = 0

    async def run(self) -> bool:
        """Returns whether the script has ended. Otherwise the workflow must continue as new."""
        try:
            while True:
                seen = self._news()
                step = await run_activity(ADVANCE_SCRIPT, CallRequest(self._state.ref, ""), "Advance the script")
                if step.is_final:
                    return True
                is_outgrown = history_is_long(spare=_EVENTS_A_CALL * (len(step.agents) + len(step.calls)))
                # A new run takes over what can be attached to. Any other call must end in this one.
                if is_outgrown and not any(not call.quick and call.id in self._tasks for call in step.calls):
                    return False
                self._perform(step, only_quick=is_outgrown)
                await self._label(step)
                await self._wait(seen, step)
        finally:
            for task in self._tasks.values():
                task.cancel()

    def _news(self) -> int:
        return self._wakes.count + self._ended

    def _perform(self, step: ScriptStep, only_quick: bool) -> None:
        wanted: dict[str, Callable[[], Coroutine[Any, Any, None]]] = {}
        for agent in step.agents:
            wanted[agent.subject] = partial(_keep_running, agent)
        for call in step.calls:
            if call.quick or not only_quick or call.id in self._tasks:
                wanted[call.id] = partial(self._run_tool, [call])
        for name in [name for name in self._tasks if name not in wanted]:
            self._tasks.pop(name).cancel()
        for name, perform in wanted.items():
            if name not in self._tasks:
                self._tasks[name] = asyncio.create_task(perform())

    async def _run_tool(self, calls: list[Call]) -> None:
        try:
            await self._tools.run(calls)
        finally:
            self._ended += 1

    async def _label(self, step: ScriptStep) -> None:
        self._labels.note_script(step.waits_for)
        if self._had_agents:
            await self._labels.read_cost(only_if_old=bool(step.agents))
        self._had_agents = bool(step.agents)

    async def _wait(self, seen: int, step: ScriptStep) -> None:
        with suppress(TimeoutError):
            summary = f"Wait at line {step.line}"
            await workflow.wait_condition(lambda: self._news() > seen, timeout=step.seconds, timeout_summary=summary)
        for task in self._tasks.values():
            if task.done():
                task.result()  # passes on a failure


async def _keep_running(agent: Child) -> None:
    """A sub-agent wakes its script as it ends, so this only has to start it, and again if its workflow is lost."""
    while True:
        handle = await start_child(agent)
        if not handle:
            await workflow.sleep(_ADOPTED_SECONDS, summary="Look at an adopted sub-agent")
        elif await has_come_to_its_end(handle):
            return
        else:
            await workflow.sleep(1)
