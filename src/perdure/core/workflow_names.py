"""The names under which Temporal knows Perdure's workflows. Histories store them, so none may change."""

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
MAINTENANCE = "maintenance"

WAKE_SIGNAL = "wake"
SESSION_ATTRIBUTE = "PerdureSession"
KIND_ATTRIBUTE = "PerdureKind"


def workflow_id(workflow: str, subject: str) -> str:
    return f"{workflow}-{subject}"


def host_queue(shared_queue: str, host: str) -> str:
    return f"{shared_queue}@{host}"
