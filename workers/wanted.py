"""Which workflows the rows call for."""

from perdure.core import workflow_names as names
from perdure.learning import added_facts, forgetting
from perdure.learning.reviews import queueing
from perdure.runtime.process import Runtime
from perdure.sandboxes import stopping
from perdure.search import indexing, titles, vector_indexing
from perdure.store import honcho, reconciling, traces_due
from perdure.store.admissions import Queued
from perdure.store.reconciling import Work
from perdure.workflows.contract import (
    COMPARE_FACTS,
    EMBED_TEXTS,
    ERASE_REVIEWS,
    INDEX_MESSAGES,
    SEND_TO_HONCHO,
    SEND_TRACES,
    START_REVIEWS,
    SUMMARISE_SESSIONS,
    Child,
)

_SUMMARIES = {
    names.CONVERSATION: "{kind} session",
    names.TURN: "{kind} turn",
    names.FANOUT: "fan-out",
    names.WATCH: "background command",
    names.CURATION: "curation that was asked for",
    names.SKILL_TEST: "test of a skill",
    names.COMPACTION: "compaction that was asked for",
    names.SANDBOX: "sandbox to stop, remove or tidy",
    names.HALT: "commands of an ended turn",
}


def child(workflow: str, subject: str, session: str, kind: str) -> Child:
    return Child(workflow, subject, _SUMMARIES[workflow].format(kind=kind), session, kind)


def for_admitted(turn: Queued) -> Child:
    """The workflow to wake for a turn that has just been admitted."""
    if turn.parked:
        return child(names.TURN, turn.id, turn.session_id, turn.kind)
    return child(names.CONVERSATION, turn.session_id, turn.session_id, turn.kind)


def _children(rows: list[Work]) -> list[Child]:
    return [child(work.workflow, work.subject, work.session, work.kind) for work in rows]


async def unfinished(runtime: Runtime, with_waiting: bool) -> list[Child]:
    """Work that somebody has asked for."""
    return _children(await reconciling.unfinished(runtime.db, runtime.host, with_waiting))


async def upkeep(runtime: Runtime) -> list[Child]:
    """Work that has come due by itself."""
    db = runtime.db
    await stopping.request_due(runtime)
    children = _children(await reconciling.stray_commands(db, runtime.host))
    if await stopping.paid_and_awake(runtime):
        children.append(Child(names.KEEP_AWAKE, "sandboxes", "paid sandboxes in use"))

    is_due = {
        INDEX_MESSAGES.name: await indexing.is_far_behind(db),
        EMBED_TEXTS.name: await vector_indexing.any_due(runtime),
        SUMMARISE_SESSIONS.name: await titles.any_due(runtime),
        SEND_TO_HONCHO.name: await honcho.any_due(db),
        SEND_TRACES.name: await traces_due.any_due(db),
        START_REVIEWS.name: await queueing.any_due(runtime),
        COMPARE_FACTS.name: await added_facts.any_due(runtime),
        ERASE_REVIEWS.name: await forgetting.any_review_to_erase(db),
    }
    return children + [Child(names.MAINTENANCE, task) for task, due in is_due.items() if due]
