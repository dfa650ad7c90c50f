"""Compacts an idle session, because its user asked for that."""

from temporalio import workflow

from perdure.core.workflow_names import COMPACTION
from perdure.workflows.calling import run_activity
from perdure.workflows.contract import COMPACT_SESSION


@workflow.defn(name=COMPACTION)
class Compaction:
    @workflow.run
    async def run(self, compaction: str) -> int:
        return await run_activity(COMPACT_SESSION, compaction, "Summarise the older messages")
