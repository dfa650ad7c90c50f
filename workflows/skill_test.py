"""A test of a skill: each past turn runs as a child, once with the version and once without."""

from temporalio import workflow

from perdure.core.workflow_names import SKILL_TEST
from perdure.workflows.calling import HostUnavailableError, history_is_long, run_activity, run_child, run_local_activity
from perdure.workflows.contract import LOCATE_SKILL_TEST, NEXT_REPLAY


@workflow.defn(name=SKILL_TEST)
class SkillTest:
    @workflow.run
    async def run(self, test: str) -> None:
        host = await run_local_activity(LOCATE_SKILL_TEST, test, "Find the checkpoints")
        while not history_is_long():
            try:
                due = await run_activity(NEXT_REPLAY, test, "Judge the last replay, and make a fresh copy", host)
            except HostUnavailableError:
                await workflow.sleep(5, summary=f"Wait for {host}")
                continue
            if not due.children:
                return
            await run_child(due.children[0])
        workflow.continue_as_new(test)
