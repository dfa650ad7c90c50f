"""What workflows and activities say to each other.

All of it is stored in workflow histories. Give a new field a default, and never rename a field or an activity.
"""

from dataclasses import dataclass, field
from typing import Generic, Literal, TypeVar

from perdure.schemas.turns import TurnRef, TurnStatus, WaitsFor

Request = TypeVar("Request")
Result = TypeVar("Result")

# The argument of a workflow that a Temporal Schedule starts.
SCHEDULED = "scheduled"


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
    waits: bool = False  # the first of them waits for a person or for money


@dataclass(frozen=True)
class TurnLabels:
    """What Temporal's list shows of a turn."""

    title: str
    model: str
    cost: float | None = None
    parent: str = ""  # a turn
    job: str = ""
    has_schedule: bool = False


@dataclass(frozen=True)
class Spent:
    """By a turn and its sub-agents."""

    cost: float | None


@dataclass(frozen=True)
class TurnState:
    ref: TurnRef
    steps: int = 0
    stopping: bool = False
    host: str = ""  # set if only that host can reach the sandbox
    setup: bool = False
    check: bool = False
    queued: bool = False  # it has not begun, and is woken once it is admitted
    is_script: bool = False
    labels: TurnLabels | None = None  # None in histories of 0.1.0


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
    # "compact" stands only in histories of 0.1.0.
    next: Literal["tools", "end", "summarise", "ask", "retry", "fallback", "budget", "compact"]
    step: int = 0
    calls: list[Call] = field(default_factory=list)
    delay: float = 0  # for budget: until the day or month turns, or 0 if only a person can end the wait
    took: float = 0  # for retry: how long the failed call lasted
    model: str = ""  # of a new reply
    cost: float | None = None

    @property
    def is_final(self) -> bool:
        return self.next == "end"


@dataclass(frozen=True)
class CallRequest:
    ref: TurnRef
    call: str
    quick: bool = False  # whether this is the attempt in a local activity
    away: int = 0  # attempts in a row that could not reach the sandbox


@dataclass(frozen=True)
class CallOutcome:
    # "slow" asks for a regular activity, "wait" for the user, and "away" for the sandbox.
    next: Literal["done", "slow", "wait", "away", "child"]
    seconds: float = 0
    child: Child | None = None
    waits_for: WaitsFor = "approval"


@dataclass(frozen=True)
class ScriptStep:
    """All that is under way for a script, whether it is new or not."""

    agents: list[Child] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    seconds: float | None = None  # until it must be advanced, even if nothing has ended
    line: int = 0
    is_final: bool = False
    waits_for: WaitsFor | None = None


@dataclass(frozen=True)
class TurnEnd:
    status: TurnStatus
    steps: int = 0
    tokens: int = 0
    afterwards: list[Child] = field(default_factory=list)
    needs_wrapping_up: bool = False  # it has not ended: its hooks must run and its checkpoint be closed
    turn: str = ""  # empty in histories of 0.1.0, whose workflows completed however their turns ended
    cost: float | None = None
    cause: str = ""  # of a failure


@dataclass(frozen=True)
class Page:
    """A fan-out's next unfinished members. None left means that it is closed."""

    members: list[Child] = field(default_factory=list)
    width: int = 1
    more: bool = False


# activities/turns.py
NEXT_TURN = Activity("next_turn", str, Children)
BEGIN_TURN = Activity("begin_turn", str, TurnState)
PREPARE_TURN = Activity("prepare_turn", CallRequest, CallOutcome)
RUN_SCRIPT = Activity("run_script", CallRequest, CallOutcome)
CHECK_STOP = Activity("check_stop", TurnRef, bool)
STOP_TURN = Activity("stop_turn", str, bool)
CANCEL_WORKFLOW = Activity("cancel_workflow", str, bool)
READ_COST = Activity("read_cost", str, Spent)
ASK_MODEL = Activity("ask_model", ModelRequest, ModelOutcome)
SUMMARISE = Activity("summarise", ModelRequest, ModelOutcome)
COMPACT = Activity("compact", ModelRequest, bool)  # only for a workflow that 0.1.0 left at this point
RUN_TOOL = Activity("run_tool", CallRequest, CallOutcome)
ADVANCE_SCRIPT = Activity("advance_script", CallRequest, ScriptStep)
REPORT_HOST_AWAY = Activity("report_host_away", TurnRef, bool)
FINISH_TURN = Activity("finish_turn", str, TurnEnd)
WRAP_UP = Activity("wrap_up", str, bool)
FINISH_WRAPPED_TURN = Activity("finish_wrapped_turn", str, TurnEnd)
NEXT_MEMBERS = Activity("next_members", str, Page)
HAS_ENDED = Activity("has_ended", str, bool)
COMPACT_SESSION = Activity("compact_session", str, int)

# The UI's timeline shows a local activity by its type alone. So a quick call's type is this, and then its summary.
NAMED_CALL = f"{RUN_TOOL.name} • "

# activities/sandboxes.py. To locate is to name the only host that can reach a thing, or none if any can.
LOCATE_COMMAND = Activity("locate_command", str, str)
CHECK_COMMAND = Activity("check_command", str, bool)
LOCATE_TURN = Activity("locate_turn", str, str)
HALT_COMMANDS = Activity("halt_commands", str, int)
LOCATE_SANDBOX = Activity("locate_sandbox", str, str)
STOP_SANDBOX = Activity("stop_sandbox", str, bool)
KEEP_SANDBOXES_AWAKE = Activity("keep_sandboxes_awake", str, int)

# activities/scheduled.py
FIRE_JOB = Activity("fire_job", str, int)
DUE_CURATOR_RUNS = Activity("due_curator_runs", str, Children)
CURATE = Activity("curate", str, int)
NEXT_CURATOR_TEST = Activity("next_curator_test", str, Children)

# activities/replays.py
LOCATE_SKILL_TEST = Activity("locate_skill_test", str, str)
NEXT_REPLAY = Activity("next_replay", str, Children)

# activities/maintenance.py. Each takes the name of its task, and returns how many things it dealt with.
PRUNE_ROWS = Activity("prune_rows", str, int)
INDEX_MESSAGES = Activity("index_messages", str, int)
EMBED_TEXTS = Activity("embed_texts", str, int)
SUMMARISE_SESSIONS = Activity("summarise_sessions", str, int)
SEND_TO_HONCHO = Activity("send_to_honcho", str, int)
START_REVIEWS = Activity("start_reviews", str, int)
COMPARE_FACTS = Activity("compare_facts", str, int)
ERASE_REVIEWS = Activity("erase_reviews", str, int)
SEND_TRACES = Activity("send_traces", str, int)
