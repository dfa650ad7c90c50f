"""The names under which Temporal knows Perdure's workflows. Histories store them, so none may change."""

from perdure.core.ids import GENERATION_MARK, generation_of

CONVERSATION = "conversation"
TURN = "turn"
FANOUT = "fanout"
WATCH = "watch"
JOB = "job"
CURATION = "curation"
CURATOR = "curator"
COMPACTION = "compaction"
SANDBOX = "sandbox"
HALT = "halt"
KEEP_AWAKE = "keep_awake"
SKILL_TEST = "skill_test"
MAINTENANCE = "maintenance"

WAKE_SIGNAL = "wake"
SESSION_ATTRIBUTE = "PerdureSession"
KIND_ATTRIBUTE = "PerdureKind"
TITLE_ATTRIBUTE = "PerdureTitle"
MODEL_ATTRIBUTE = "PerdureModel"
COST_ATTRIBUTE = "PerdureCost"
WAITS_ATTRIBUTE = "PerdureWaitsFor"
PARENT_ATTRIBUTE = "PerdureParent"
# The search attributes, with their types.
ATTRIBUTES = {
    SESSION_ATTRIBUTE: "Keyword",
    KIND_ATTRIBUTE: "Keyword",
    TITLE_ATTRIBUTE: "Text",
    MODEL_ATTRIBUTE: "Keyword",
    COST_ATTRIBUTE: "Double",
    WAITS_ATTRIBUTE: "Keyword",
    PARENT_ATTRIBUTE: "Keyword",
}
# The type of the failure with which a failed turn's workflow ends.
TURN_FAILED = "TurnFailed"


def workflow_id(workflow: str, subject: str, queue: str) -> str:
    """The task queue is named after the database, so a restored one meets no workflow from before the restore."""
    return f"{workflow}-{subject}{GENERATION_MARK}{generation_of(queue)}".removesuffix(GENERATION_MARK)


def host_queue(shared_queue: str, host: str) -> str:
    return f"{shared_queue}@{host}"


def subject_of(workflow: str, name: str) -> str:
    """The id of the row behind a workflow's id."""
    return name.removeprefix(f"{workflow}-").partition(GENERATION_MARK)[0]


def job_schedule_id(job: str, queue: str) -> str:
    return f"{queue}-job-{job}"
