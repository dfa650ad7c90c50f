"""The activities of jobs and of the curator."""

from temporalio import activity

from perdure.core.workflow_names import CURATOR
from perdure.jobs import runs
from perdure.learning import curator_runs
from perdure.runtime.process import Runtime
from perdure.workflows.contract import SCHEDULED, Child, Children


class ScheduledActivities:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    @activity.defn
    async def fire_job(self, job: str) -> int:
        return await runs.fire(self._runtime, job)

    @activity.defn
    async def due_curator_runs(self, cause: str) -> Children:
        due = await curator_runs.due(self._runtime, add_idle_owners=cause == SCHEDULED)
        return Children([Child(CURATOR, run, "Curate for one owner") for run in due])

    @activity.defn
    async def curate(self, run: str) -> int:
        return await curator_runs.perform(self._runtime, run)

    @activity.defn
    async def next_curator_test(self, run: str) -> Children:
        child = await curator_runs.next_test(self._runtime, run)
        return Children([child] if child else [])
