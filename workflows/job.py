"""What a job's Temporal Schedule starts. It says only "look again": the job's row decides what is due."""

from temporalio import workflow

from perdure.core.workflow_names import JOB
from perdure.workflows.calling import run_local_activity
from perdure.workflows.contract import FIRE_JOB


@workflow.defn(name=JOB)
class Job:
    @workflow.run
    async def run(self, job: str) -> int:
        return await run_local_activity(FIRE_JOB, job, "Queue the runs that are due")
