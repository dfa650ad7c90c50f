"""Curation: one workflow finds the owners who are due, and runs a child for each."""

from temporalio import workflow

from perdure.core.workflow_names import CURATION, CURATOR
from perdure.workflows.calling import history_is_long, run_activity, run_child
from perdure.workflows.contract import CURATE, DUE_CURATOR_RUNS


@workflow.defn(name=CURATION)
class Curation:
    @workflow.run
    async def run(self, cause: str) -> None:
        """Only a scheduled curation adds runs. Any other finishes those that have rows already."""
        while True:
            due = await run_activity(DUE_CURATOR_RUNS, cause, "Find who is due")
            if not due.children:
                return
            cause = due.children[0].subject
            for child in due.children:
                await run_child(child)
            if history_is_long():
                workflow.continue_as_new(cause)


@workflow.defn(name=CURATOR)
class Curator:
    @workflow.run
    async def run(self, run: str) -> int:
        return await run_activity(CURATE, run, "Tidy skills and facts")
