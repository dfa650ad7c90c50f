"""Curation: one workflow finds the owners who are due, and runs a child for each."""

from temporalio import workflow

from perdure.core.workflow_names import CURATION, CURATOR
from perdure.workflows.calling import history_is_long, run_activity, run_child
from perdure.workflows.contract import CURATE, DUE_CURATOR_RUNS, NEXT_CURATOR_TEST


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
        has_tests = workflow.patched("curator-tests")
        if has_tests:
            await _run_tests(run, "Find a new version to test")
        changes = await run_activity(CURATE, run, "Tidy skills and facts")
        if has_tests:
            await _run_tests(run, "Find a merge to test")
        return changes


async def _run_tests(run: str, summary: str) -> None:
    while children := (await run_activity(NEXT_CURATOR_TEST, run, summary)).children:
        await run_child(children[0])
        if history_is_long():
            workflow.continue_as_new(run)
