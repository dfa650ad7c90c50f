"""Curation: one workflow finds the owners who are due, and runs a child for each."""

from temporalio import workflow

from perdure.core import curation as c
from perdure.workflows.calling import history_is_long, long, run_child


@workflow.defn(name=c.CURATION)
class Curation:
    @workflow.run
    async def run(self, cause: str) -> None:
        while due := (await long(c.DUE_CURATOR_RUNS, cause, "Find who is due")).children:
            cause = due[0].subject
            for child in due:
                await run_child(child)
            if history_is_long():
                workflow.continue_as_new(cause)


@workflow.defn(name=c.CURATOR)
class Curator:
    @workflow.run
    async def run(self, run: str) -> int:
        return await long(c.CURATE, run, "Tidy skills and facts")
