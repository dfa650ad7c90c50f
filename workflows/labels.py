"""What the Temporal UI shows of a turn: its title, model and cost, what it waits for, and a link to its parent."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from temporalio import workflow
from temporalio.common import SearchAttributeKey

from perdure.core import workflow_names as names
from perdure.core.markers import JOB_EVENT
from perdure.core.temporal_pages import list_of, page_of
from perdure.schemas.turns import WaitsFor
from perdure.workflows.calling import own_attributes, run_local_activity
from perdure.workflows.contract import READ_COST, TurnLabels

_TITLE = SearchAttributeKey.for_text(names.TITLE_ATTRIBUTE)
_MODEL = SearchAttributeKey.for_keyword(names.MODEL_ATTRIBUTE)
_COST = SearchAttributeKey.for_float(names.COST_ATTRIBUTE)
_WAITS = SearchAttributeKey.for_keyword(names.WAITS_ATTRIBUTE)
_PARENT = SearchAttributeKey.for_keyword(names.PARENT_ATTRIBUTE)
# Each change is a write to Temporal's database, so a cost alone waits this long.
_COST_SECONDS = 10
# Temporal refuses a value of over 2,048 bytes, which blocks the workflow for good. A character may take twelve.
_LONGEST_TEXT = 160


class Labels:
    def __init__(self, turn: str) -> None:
        self._turn = turn
        self._wanted: dict[SearchAttributeKey[Any], Any] = {}
        self._shown: dict[SearchAttributeKey[Any], Any] = {}
        self._shown_at = 0.0
        self._read_at = 0.0
        self._waits: list[WaitsFor] = []  # of calls that run side by side
        self._script_waits_for: WaitsFor | None = None

    def begin(self, labels: TurnLabels | None) -> None:
        if not labels or names.TITLE_ATTRIBUTE not in own_attributes():
            return
        parent = labels.parent or (labels.job and JOB_EVENT + labels.job)
        self._shown = {pair.key: pair.value for pair in workflow.info().typed_search_attributes} | self._shown
        self._wanted = {
            _TITLE: labels.title[:_LONGEST_TEXT],
            _MODEL: labels.model[:_LONGEST_TEXT] or None,
            _COST: labels.cost,
            _PARENT: parent or None,
        }
        workflow.set_current_details(_link_to_parent(labels))
        self.show()

    def note_reply(self, model: str, cost: float | None) -> None:
        if not self._wanted or not model:
            return
        self._wanted[_MODEL] = model[:_LONGEST_TEXT]
        if cost is not None:
            self._wanted[_COST] = (self._wanted[_COST] or 0) + cost
        if workflow.time() - self._shown_at >= _COST_SECONDS:
            self.show()

    async def read_cost(self, only_if_old: bool = False) -> None:
        """For what its sub-agents have spent, which passes through no result of its own."""
        if not self._wanted or (only_if_old and workflow.time() - self._read_at < _COST_SECONDS):
            return
        self._read_at = workflow.time()
        self._wanted[_COST] = (await run_local_activity(READ_COST, self._turn, "Read the cost")).cost
        self.show()

    def end(self, cost: float | None) -> None:
        if self._wanted:
            self._wanted[_COST] = cost
            self._script_waits_for = None
            self.show()

    def note_script(self, waits_for: WaitsFor | None) -> None:
        self._script_waits_for = waits_for
        self.show()

    @contextmanager
    def waiting_for(self, what: WaitsFor) -> Iterator[None]:
        self._waits.append(what)
        self.show()
        try:
            yield
        finally:
            self._waits.remove(what)
        self.show()  # not after a cancellation, since a workflow that leaves the cache may issue no command

    def show(self) -> None:
        if not self._wanted:
            return
        wanted = self._wanted | {_WAITS: next(reversed(self._waits), self._script_waits_for)}
        if self._wanted[_COST] is not None:
            wanted[_COST] = round(self._wanted[_COST], 6)
        changes = [
            key.value_unset() if value is None else key.value_set(value)
            for key, value in wanted.items()
            if value != self._shown.get(key)
        ]
        if changes:
            workflow.upsert_search_attributes(changes)
            self._shown = wanted
            self._shown_at = workflow.time()


def _link_to_parent(labels: TurnLabels) -> str:
    """Temporal itself links only a workflow that another one has started, and the reconciler starts many."""
    info = workflow.info()
    if labels.parent:
        return f"Its parent is [the turn {labels.parent}]({page_of(labels.parent, info.namespace, info.task_queue)})."
    if labels.has_schedule:
        schedule = names.job_schedule_id(labels.job, info.task_queue)
        return f"It is a run of [the job {labels.job}](/namespaces/{info.namespace}/schedules/{schedule})."
    if labels.job:
        runs = list_of(info.namespace, f'{names.PARENT_ATTRIBUTE}="{JOB_EVENT}{labels.job}"')
        return f"It is one of [the runs of the job {labels.job}]({runs})."
    return ""
