"""Runs many turns through a sliding window: the sub-agents of one call, or the items of a batch."""

import asyncio

from temporalio import workflow

from perdure.core.workflow_names import FANOUT
from perdure.workflows.calling import history_is_long, run_child, run_local_activity
from perdure.workflows.contract import HAS_ENDED, NEXT_MEMBERS, Child


@workflow.defn(name=FANOUT)
class Fanout:
    def __init__(self) -> None:
        self._running = 0
        self._outgrown = False

    @workflow.run
    async def run(self, fanout: str) -> None:
        """Each run starts one page of members. The next run adopts those that are still at work."""
        page = await run_local_activity(NEXT_MEMBERS, fanout, "Read the members")
        tasks = []
        for member in page.members:
            await workflow.wait_condition(lambda: self._running < page.width or self._outgrown)
            if self._outgrown:
                break
            self._running += 1
            tasks.append(asyncio.create_task(self._see_through(member)))
        most = page.width - 1 if page.more else 0
        await workflow.wait_condition(lambda: self._running <= most or self._outgrown)
        if page.more or self._outgrown:
            workflow.continue_as_new(fanout)
        left = await run_local_activity(NEXT_MEMBERS, fanout, "Close")
        if left.members:
            workflow.continue_as_new(fanout)

    async def _see_through(self, member: Child) -> None:
        try:
            pause = 0.0
            while not await run_child(member):
                if await run_local_activity(HAS_ENDED, member.subject, "Look at an adopted turn"):
                    return
                self._outgrown = history_is_long()
                pause = min(pause + 0.2, 10)
                await workflow.sleep(pause)
        finally:
            self._running -= 1
