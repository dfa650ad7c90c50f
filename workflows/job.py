"""What a job's Temporal Schedule starts. It says only "look again": the job's row decides what is due."""

from temporalio import workflow

from perdure.core.jobs import FIRE_JOB, JOB
from perdure.workflows.calling import quick


@workflow.defn(name=JOB)
class Job:
    @workflow.run
    async def run(self, job: str) -> int:
        return await quick(FIRE_JOB, job, "Queue the runs that are due")
