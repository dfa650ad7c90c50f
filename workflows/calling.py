"""How workflows run activities and children: the timeouts, retries and labels, stated once."""

import asyncio
from collections.abc import Collection
from datetime import timedelta
from typing import Any, cast

from temporalio import workflow
from temporalio.common import Priority, RetryPolicy, SearchAttributeKey, SearchAttributePair, TypedSearchAttributes
from temporalio.exceptions import (
    ActivityError,
    ApplicationError,
    ChildWorkflowError,
    TimeoutType,
    WorkflowAlreadyStartedError,
    is_cancelled_exception,
)
from temporalio.exceptions import TimeoutError as TemporalTimeoutError

from perdure.core.workflow_names import (
    KIND_ATTRIBUTE,
    SESSION_ATTRIBUTE,
    TITLE_ATTRIBUTE,
    TURN_FAILED,
    host_queue,
    workflow_id,
)
from perdure.workflows.contract import Activity, Child, Request, Result

# Activities return the failures of models and tools as values, so only a part of the stack being away is retried.
# If that lasts past these attempts the workflow fails, and the reconciler starts it again from its rows.
RETRY = RetryPolicy(timedelta(milliseconds=200), 1.5, timedelta(seconds=3), maximum_attempts=300)
# How soon the work of a dead worker goes to another. A slow one keeps its work: see workers/executions.py.
HEARTBEAT_TIMEOUT = timedelta(seconds=3)
TASK_TIMEOUT = timedelta(seconds=3)
HOST_PATIENCE = timedelta(seconds=10)
_LONGEST_HISTORY = 1000


class HostUnavailableError(Exception):
    """No worker on the host took the activity."""


async def run_local_activity(activity: Activity[Request, Result], request: Request, summary: str) -> Result:
    """Run short, idempotent work as a local activity, which costs a fifth of a regular one."""
    result = await workflow.execute_local_activity(
        activity.name,
        request,
        result_type=activity.result,
        summary=summary,
        start_to_close_timeout=timedelta(seconds=60),
        retry_policy=RETRY,
        local_retry_threshold=timedelta(seconds=1),
    )
    return cast(Result, result)


async def run_activity(activity: Activity[Request, Result], request: Request, summary: str, host: str = "") -> Result:
    """Run work of any length, on any worker or on one of `host`. Raises if that host takes none."""
    try:
        result = await workflow.execute_activity(
            activity.name,
            request,
            result_type=activity.result,
            summary=summary,
            task_queue=host_queue(workflow.info().task_queue, host) if host else None,
            schedule_to_start_timeout=HOST_PATIENCE if host else None,
            start_to_close_timeout=timedelta(days=30),
            heartbeat_timeout=HEARTBEAT_TIMEOUT,
            retry_policy=RETRY,
            # Nothing waits for a cancelled activity: the raised epoch already keeps it from writing.
            cancellation_type=workflow.ActivityCancellationType.TRY_CANCEL,
        )
    except ActivityError as error:
        if isinstance(error.cause, TemporalTimeoutError) and error.cause.type == TimeoutType.SCHEDULE_TO_START:
            raise HostUnavailableError(host) from error
        raise
    return cast(Result, result)


def start_options(child: Child, queue: str, attributes: Collection[str]) -> dict[str, Any]:
    """The id, labels and priority of a workflow, whoever starts it. `attributes` are those that Temporal knows."""
    pairs = [
        SearchAttributePair(SearchAttributeKey.for_keyword(SESSION_ATTRIBUTE), child.session),
        SearchAttributePair(SearchAttributeKey.for_keyword(KIND_ATTRIBUTE), child.kind or child.workflow),
        SearchAttributePair(SearchAttributeKey.for_text(TITLE_ATTRIBUTE), child.summary or child.subject),
    ]
    return {
        "id": workflow_id(child.workflow, child.subject, queue),
        "static_summary": child.summary or None,
        "search_attributes": TypedSearchAttributes([pair for pair in pairs if pair.key.name in attributes]),
        "task_timeout": TASK_TIMEOUT,
        "priority": Priority(priority_key=2 if child.kind == "chat" else 4),
    }


def own_attributes() -> set[str]:
    """Temporal knows the search attributes that this workflow has. Setting another could block it."""
    return {pair.key.name for pair in workflow.info().typed_search_attributes}


async def start_child(child: Child) -> "workflow.ChildWorkflowHandle[Any, Any] | None":
    """Start a child that outlives this run. None means that it is running already, from an earlier parent."""
    options = start_options(child, workflow.info().task_queue, own_attributes())
    try:
        return await workflow.start_child_workflow(
            child.workflow,
            child.subject,
            parent_close_policy=workflow.ParentClosePolicy.ABANDON,
            cancellation_type=workflow.ChildWorkflowCancellationType.ABANDON,
            **options,
        )
    except WorkflowAlreadyStartedError:
        return None


async def run_child(child: Child) -> bool:
    """Wait for a child. If it is another's or has failed, pause and return False: the rows then say what to do."""
    handle = await start_child(child)
    if handle and await has_come_to_its_end(handle):
        return True
    await workflow.sleep(1)
    return False


async def has_come_to_its_end(child: "workflow.ChildWorkflowHandle[Any, Any]") -> bool:
    """Wait for a child. A turn that has failed or was stopped has come to its end. A workflow that broke has not."""
    try:
        await child
    except ChildWorkflowError as error:
        waiter = asyncio.current_task()
        if not is_cancelled_exception(error):
            return isinstance(error.cause, ApplicationError) and error.cause.type == TURN_FAILED
        if waiter and waiter.cancelling():
            raise
    return True


def history_is_long(spare: int = 0) -> bool:
    return workflow.info().get_current_history_length() > _LONGEST_HISTORY + spare
