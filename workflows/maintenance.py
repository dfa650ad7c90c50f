"""One task of upkeep. A Temporal Schedule starts the pruning, and the reconciler starts the rest when rows wait."""

from temporalio import workflow

from perdure.core.workflow_names import MAINTENANCE
from perdure.workflows.calling import run_activity
from perdure.workflows.contract import (
    COMPARE_FACTS,
    EMBED_TEXTS,
    ERASE_REVIEWS,
    INDEX_MESSAGES,
    PRUNE_ROWS,
    SEND_TO_HONCHO,
    SEND_TRACES,
    START_REVIEWS,
    SUMMARISE_SESSIONS,
)

_TASKS = {
    task.name: (task, summary)
    for task, summary in [
        (PRUNE_ROWS, "Remove what is past its time"),
        (INDEX_MESSAGES, "Index new messages"),
        (EMBED_TEXTS, "Index new texts by their meaning"),
        (SUMMARISE_SESSIONS, "Summarise quiet sessions"),
        (SEND_TO_HONCHO, "Send turns to Honcho"),
        (SEND_TRACES, "Send traces to the collector"),
        (START_REVIEWS, "Start the reviews that are due"),
        (COMPARE_FACTS, "Compare added facts with those held"),
        (ERASE_REVIEWS, "Erase reviews of forgotten facts"),
    ]
}


@workflow.defn(name=MAINTENANCE)
class Maintenance:
    @workflow.run
    async def run(self, task: str) -> int:
        activity, summary = _TASKS[task]
        return await run_activity(activity, task, summary)
