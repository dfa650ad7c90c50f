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


def workflow_id(workflow: str, subject: str, queue: str) -> str:
    """The task queue is named after the database, so a restored one meets no workflow from before the restore."""
    return f"{workflow}-{subject}{GENERATION_MARK}{generation_of(queue)}".removesuffix(GENERATION_MARK)


def host_queue(shared_queue: str, host: str) -> str:
    return f"{shared_queue}@{host}"
