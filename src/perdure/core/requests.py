"""What workflows and activities say to each other.

These are stored in workflow histories: add fields with defaults, and never rename or remove one.
"""

from dataclasses import dataclass, field
from typing import Generic, TypeVar

Request = TypeVar("Request")
Result = TypeVar("Result")

CONVERSATION = "conversation"
TURN = "turn"
WAKE = "wake"
SESSION_ATTRIBUTE = "PerdureSession"
KIND_ATTRIBUTE = "PerdureKind"


def workflow_id(workflow: str, subject: str) -> str:
    return f"{workflow}-{subject}"


def host_queue(shared_queue: str, host: str) -> str:
    return f"{shared_queue}@{host}"


@dataclass(frozen=True)
class Activity(Generic[Request, Result]):
    """An activity's name and types, known to both sides without either importing the other."""

    name: str
    request: type[Request]
    result: type[Result]


@dataclass(frozen=True)
class Child:
    """A workflow to start. Its only argument is `subject`, the id of the row that it works on."""

    workflow: str
    subject: str
    summary: str = ""
    session: str = ""
    kind: str = ""


@dataclass(frozen=True)
class Children:
    children: list[Child] = field(default_factory=list)


@dataclass(frozen=True)
class TurnRef:
    """A turn, and the right to write to it until a stop or a restart raises its epoch."""

    turn: str
    epoch: int


@dataclass(frozen=True)
class TurnState:
    ref: TurnRef
    steps: int = 0
    stopping: bool = False
    host: str = ""  # set if only that host can reach the sandbox
    setup: bool = False
    check: bool = False


@dataclass(frozen=True)
class ModelRequest:
    ref: TurnRef
    model: int = 0  # 0 is the turn's own model, then its fallbacks
    failures: int = 0
    waited: float = 0


@dataclass(frozen=True)
class Call:
    id: str
    summary: str
    parallel: bool = False
    quick: bool = False  # safe to begin in a local activity and to take over later
    in_sandbox: bool = False


@dataclass(frozen=True)
class ModelOutcome:
    next: str  # tools, end, summarise, ask, retry, fallback or budget; in older histories also compact
    step: int = 0
    calls: list[Call] = field(default_factory=list)
    delay: float = 0  # for budget: until the day or month turns, or 0 if only a person can end the wait
    took: float = 0  # for retry: how long the failed call lasted


@dataclass(frozen=True)
class CallRequest:
    ref: TurnRef
    call: str
    quick: bool = False
    away: int = 0  # attempts in a row that could not reach the sandbox
    then: ModelRequest | None = None  # what the workflow will ask for as soon as the call is done


@dataclass(frozen=True)
class CallOutcome:
    next: str  # done, slow, wait, away or child
    seconds: float = 0
    child: Child | None = None


@dataclass(frozen=True)
class TurnEnd:
    status: str
    steps: int = 0
    tokens: int = 0
    afterwards: list[Child] = field(default_factory=list)


NEXT_TURN = Activity("next_turn", str, Children)
BEGIN_TURN = Activity("begin_turn", str, TurnState)
PREPARE_TURN = Activity("prepare_turn", CallRequest, CallOutcome)
RUN_SCRIPT = Activity("run_script", CallRequest, CallOutcome)
CHECK_STOP = Activity("check_stop", TurnRef, bool)
ASK_MODEL = Activity("ask_model", ModelRequest, ModelOutcome)
SUMMARISE = Activity("summarise", ModelRequest, ModelOutcome)
COMPACT = Activity("compact", ModelRequest, bool)  # only for a workflow that 0.1.0 left at this point
RUN_TOOL = Activity("run_tool", CallRequest, CallOutcome)
REPORT_HOST_AWAY = Activity("report_host_away", TurnRef, bool)
HALT_COMMANDS = Activity("halt_commands", str, int)
FINISH_TURN = Activity("finish_turn", str, TurnEnd)
