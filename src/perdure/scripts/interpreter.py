"""Runs a script until all of it waits. It performs nothing: calls come out as requests, and results go in one by one.

Its course depends only on its text, its inputs, its seed, and the results with their order and their clock. So handing
in the journal again brings it back to where it was, and a dump of the interpreter is only a shortcut.
"""

import hashlib
import heapq
import json
import random
import shlex
import time
from bisect import bisect_right
from collections import Counter, deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import accumulate
from typing import Any, cast
from zoneinfo import ZoneInfo

from pydantic import ValidationError
from pydantic_monty import (
    ExcType,
    ExternalResult,
    ExternalSettledResult,
    FunctionSnapshot,
    FutureSnapshot,
    Monty,
    MontyComplete,
    MontyCrashedError,
    MontyError,
    MontyRuntimeError,
    MontySession,
    NameLookupSnapshot,
    OSPolicy,
    SyncSnapshot,
)

from perdure.core.errors import LimitError, PerdureError
from perdure.core.settings import describe
from perdure.core.text import clip
from perdure.schemas.workflows import Function
from perdure.scripts import reuse
from perdure.scripts.functions import FUNCTIONS, Request, Sleep
from perdure.scripts.pool import LIMITS, MAX_MEMORY_BYTES, MAX_SECONDS, MODULES, SCRIPT_NAME
from perdure.scripts.values import to_json
from perdure.store.script_calls import Entry

MAX_CALLS = 100_000
MAX_OPEN_CALLS = 25_000
MAX_JOURNAL_CHARACTERS = 100_000_000
# Between two waits: calls, and readings of the clock.
_MOST_STEPS = 60_000
_LONGEST_STRETCH_SECONDS = 120
_MOST_PRINTED = 4000
_ENDLESS = "It went on for too long without waiting for anything."
_LIMIT_ADVICE = {
    "TimeoutError: turn time limit": f"It computed for {MAX_SECONDS} s without a call, which is the limit.",
    "MemoryError": f"It needs more than the {MAX_MEMORY_BYTES // 10**6} MB of memory that a script may have.",
}


@dataclass(frozen=True)
class Program:
    source: str
    inputs: str
    seed: str
    began_at: datetime
    zone: ZoneInfo


@dataclass(frozen=True)
class Made:
    """A call that the script has made."""

    key: str
    function: Function
    request: Request
    arguments: str
    line: int


@dataclass
class State:
    """What is known of a script besides the interpreter's own state."""

    clock: datetime
    handed: int = 0
    size: int = 0
    open: dict[str, int] = field(default_factory=dict)  # the interpreter's number for each call, by its key
    repeats: Counter[str] = field(default_factory=Counter)
    calls: int = 0


@dataclass(frozen=True)
class Paused:
    """Good for one use, which changes its state."""

    dump: bytes
    state: State


@dataclass
class Stretch:
    """What happened in one go. It ends with one of `paused`, `result` and `error`."""

    made: list[Made] = field(default_factory=list)
    handed: list[Entry] = field(default_factory=list)
    printed: str = ""
    line: int = 1
    paused: Paused | None = None
    result: str | None = None
    error: str | None = None


def advance(
    monty: Monty,
    program: Program,
    past: Paused | Sequence[Entry] | None,
    results: Sequence[Entry],
    reusable: Mapping[str, Entry],
) -> Stretch:
    """Go on from a pause, from the journal, or with None from the start.

    Raises MontyCrashedError if the interpreter's process was killed from outside.
    """
    run = _Run(program, reusable, past.state if isinstance(past, Paused) else State(program.began_at))
    policy = OSPolicy(
        datetime="call_host", sleep="call_host", timezone=program.zone.key, random_start={"seed": program.seed}
    )
    try:
        with monty.checkout(
            script_name=SCRIPT_NAME, limits=LIMITS, os_policy=policy, external_modules=MODULES
        ) as session:
            run.go(session, past, results)
    except MontyCrashedError as error:
        if not error.timed_out:
            raise
        run.fail(_ENDLESS)
    except MontyRuntimeError as error:
        if frames := error.traceback():
            run.stretch.line = frames[-1].line
        said = error.display("type-msg")
        run.fail(next((advice for start, advice in _LIMIT_ADVICE.items() if said.startswith(start)), said))
    except (MontyError, PerdureError, TypeError, ValueError) as error:
        run.fail(str(error))
    return run.stretch


class _Run:
    def __init__(self, program: Program, reusable: Mapping[str, Entry], state: State) -> None:
        self.stretch = Stretch()
        self._program = program
        self._reusable = reusable
        self._state = state
        self._line_ends = list(accumulate(len(line) + 1 for line in program.source.encode().split(b"\n")))
        self._is_replaying = False
        self._at_once: deque[int] = deque()  # sleeps of no length
        self._reused: list[tuple[int, str]] = []  # a heap, in the order of the earlier attempt

    def go(self, session: MontySession, past: Paused | Sequence[Entry] | None, results: Sequence[Entry]) -> None:
        step = self._recover(session, past)
        fresh = deque(results)
        while isinstance(step, FutureSnapshot) and (self._reused or fresh):
            if self._reused:
                entry = self._reusable[heapq.heappop(self._reused)[1]]
            else:
                entry = fresh.popleft()
            self.stretch.handed.append(entry)
            step = self._hand(step, entry)
        if isinstance(step, MontyComplete):
            self.stretch.result = to_json(step.output)
        else:
            self.stretch.paused = Paused(step.dump(), self._state)

    def fail(self, cause: str) -> None:
        self.stretch.error = f"Line {self.stretch.line}: {clip(cause, 4000)}"

    def _recover(self, session: MontySession, past: Paused | Sequence[Entry] | None) -> FutureSnapshot | MontyComplete:
        if isinstance(past, Paused):
            return self._until_it_waits(session.load_snapshot(past.dump, print_callback=self._print))
        self._is_replaying = past is not None
        inputs = {"inputs": json.loads(self._program.inputs)}
        step = self._until_it_waits(session.feed_start(self._program.source, inputs=inputs, print_callback=self._print))
        for entry in past or []:
            if isinstance(step, MontyComplete):
                raise _strayed()
            step = self._hand(step, entry)
        self._is_replaying = False
        return step

    def _hand(self, step: FutureSnapshot, entry: Entry) -> FutureSnapshot | MontyComplete:
        state = self._state
        if entry.key not in state.open:
            raise _strayed()
        state.handed += 1
        state.clock = max(state.clock, entry.clock)
        self._count(len(entry.value))
        number = state.open.pop(entry.key)
        if number not in step.pending_call_ids:  # the script has cancelled it, or never waited for it
            return step
        answer: ExternalSettledResult = {"return_value": json.loads(entry.value)}
        if entry.raises:
            answer = {"exc_type": cast(ExcType, entry.raises), "message": json.loads(entry.value)}
        return self._until_it_waits(step.resume({number: answer}))

    def _until_it_waits(self, step: SyncSnapshot) -> FutureSnapshot | MontyComplete:
        deadline = time.monotonic() + _LONGEST_STRETCH_SECONDS
        for _ in range(_MOST_STEPS):
            if isinstance(step, MontyComplete):
                return step
            self.stretch.line = bisect_right(self._line_ends, step.position.start) + 1
            if time.monotonic() > deadline and not self._is_replaying:
                break
            if isinstance(step, NameLookupSnapshot):
                step = _look_up(step)
            elif isinstance(step, FunctionSnapshot):
                step = self._answer(step)
            elif self._at_once:
                step = step.resume({self._at_once.popleft(): {"return_value": None}})
            else:
                return step
        raise LimitError(_ENDLESS)

    def _answer(self, call: FunctionSnapshot) -> SyncSnapshot:
        name: str = call.function_name
        if name == "asyncio.sleep":
            return call.resume(self._call("sleep", call))
        if name == "import":
            return call.resume_auto()
        if name in ("shlex.quote", "shlex.join"):
            return call.resume(_quoted(name, call.args))
        if not call.is_os_function:
            if name in FUNCTIONS:
                return call.resume(self._call(name, call))
            return call.resume({"exc_type": "NameError", "message": f"name {name!r} is not defined"})
        if name in _READINGS:
            now = self._state.clock.astimezone(self._program.zone)
            return call.resume({"return_value": _READINGS[name](now, call.args)})
        if name == "os.urandom" and call.args[0] <= 4096:
            self._state.repeats[name] += 1
            drawn = random.Random(f"{self._program.seed} {self._state.repeats[name]}").randbytes(call.args[0])
            return call.resume({"return_value": drawn})
        return call.resume_not_handled()

    def _call(self, function: Function, call: FunctionSnapshot) -> ExternalResult:
        try:
            values, named = json.loads(to_json([call.args, call.kwargs]))
            request = FUNCTIONS[function](*values, **named)
        except ValidationError as error:
            return {"exc_type": "ValueError", "message": f"{function}: {describe(error)}"}
        except (PerdureError, ValueError) as error:
            return {"exc_type": "ValueError", "message": f"{function}: {error}"}
        except TypeError as error:
            return {"exc_type": "TypeError", "message": str(error)}
        if isinstance(request, Sleep) and not request.seconds:
            self._at_once.append(call.call_id)
        else:
            self._note(function, request, call.call_id)
        return {"future": ...}

    def _note(self, function: Function, request: Request, number: int) -> None:
        state = self._state
        if state.calls >= MAX_CALLS:
            raise LimitError(f"It has made {MAX_CALLS:,} calls, which is the limit.")
        if len(state.open) >= MAX_OPEN_CALLS:
            raise LimitError(f"It has {MAX_OPEN_CALLS:,} calls open at once, which is the limit.")
        # Without the defaults, so that an option that a later version adds changes no key.
        given = request.model_dump(exclude_defaults=True)
        arguments = json.dumps(given, ensure_ascii=False)
        self._count(len(arguments))
        digest = hashlib.sha256(json.dumps([function, given], sort_keys=True).encode()).hexdigest()[:24]
        key = reuse.key_of(digest, state.repeats[digest])
        state.repeats[digest] += 1
        state.calls += 1
        state.open[key] = number
        if self._is_replaying:
            return
        self.stretch.made.append(Made(key, function, request, arguments, self.stretch.line))
        if earlier := self._reusable.get(key):
            heapq.heappush(self._reused, (earlier.position, key))

    def _count(self, characters: int) -> None:
        self._state.size += characters
        if self._state.size > MAX_JOURNAL_CHARACTERS:
            raise LimitError(f"Its calls and their results have passed {MAX_JOURNAL_CHARACTERS:,} characters.")

    def _print(self, _: str, text: str) -> None:
        if not self._is_replaying and len(self.stretch.printed) < _MOST_PRINTED:
            self.stretch.printed += text[:_MOST_PRINTED]


def _look_up(step: NameLookupSnapshot) -> SyncSnapshot:
    """For a function that is passed around, and not called by its name."""
    if step.variable_name in FUNCTIONS:
        return step.resume(value=FUNCTIONS[step.variable_name])
    return step.resume()


def _quoted(function: str, arguments: tuple[Any, ...]) -> ExternalResult:
    words = arguments[0] if function == "shlex.join" and len(arguments) == 1 else arguments
    if not all(isinstance(word, str) for word in words):
        return {"exc_type": "TypeError", "message": f"{function} takes only text."}
    return {"return_value": shlex.join(json.loads(to_json(words)))}


def _strayed() -> PerdureError:
    return PerdureError(
        "It no longer makes the calls that its journal has. `perdure workflow retry` reuses what it can."
    )


_READINGS: dict[str, Callable[[datetime, tuple[Any, ...]], Any]] = {
    "time.time": lambda now, _: now.timestamp(),
    "date.today": lambda now, _: now.date(),
    "datetime.now": lambda now, zones: now.astimezone(zones[0]) if zones[0] else now.replace(tzinfo=None),
}
