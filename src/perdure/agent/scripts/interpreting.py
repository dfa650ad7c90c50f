"""Hands a script its new results, and writes what it does next into the journal."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from zoneinfo import ZoneInfo

from cachetools import LRUCache
from pydantic_monty import MontyCrashedError

from perdure.core.errors import UnavailableError
from perdure.core.text import one_line
from perdure.runtime.process import Runtime
from perdure.schemas.turns import TurnRef
from perdure.scripts import interpreter, reuse
from perdure.scripts.functions import Agent, Ask, Notify, Sleep, ToolUse, WaitFor
from perdure.scripts.interpreter import Made, Paused, Program, Stretch
from perdure.scripts.pool import Pool
from perdure.store import events, script_calls, scripts, turns
from perdure.store.database import Transaction
from perdure.store.script_calls import Entry, NewCall
from perdure.store.scripts import ScriptRecord
from perdure.store.turn_records import TurnRecord
from perdure.tools import invoke

_KEPT_BYTES = 160_000_000
_BYTES_A_CALL = 200
# Loading a script takes longer the more calls it has open. This keeps it to a share of the time of a large fan-out.
_REST_FACTOR = 20
_LONGEST_REST_SECONDS = 5
_TRIES = 3


@dataclass(frozen=True)
class _Kept:
    paused: Paused
    rests_until: float


def _kept(_: Runtime) -> LRUCache[str, _Kept]:
    return LRUCache(_KEPT_BYTES, getsizeof=_size)


def _size(kept: _Kept) -> int:
    return len(kept.paused.dump) + _BYTES_A_CALL * len(kept.paused.state.repeats)


def rest_left(runtime: Runtime, turn_id: str) -> float:
    """How many seconds its results may wait, while it has other work queued."""
    kept = runtime.shared(_kept).get(turn_id)
    return max(0, kept.rests_until - time.monotonic()) if kept else 0


async def advance(runtime: Runtime, ref: TurnRef, turn: TurnRecord, script: ScriptRecord) -> None:
    started = time.monotonic()
    stretch = await _interpret(runtime, turn, script)
    rest = min(_REST_FACTOR * (time.monotonic() - started), _LONGEST_REST_SECONDS)
    async with turns.hold(runtime.db, ref) as (tx, _):
        if await scripts.get(tx, turn.id) != script:
            raise UnavailableError("Another worker has advanced the script.")
        await _record(runtime, tx, script, stretch)
    if stretch.paused and _size(kept := _Kept(stretch.paused, time.monotonic() + rest)) <= _KEPT_BYTES:
        runtime.shared(_kept)[turn.id] = kept


async def _interpret(runtime: Runtime, turn: TurnRecord, script: ScriptRecord) -> Stretch:
    db = runtime.db
    program = Program(turn.text, script.inputs, script.seed, script.began_at, ZoneInfo(script.zone))
    results = await script_calls.to_hand(db, turn.id)
    reusable = {}
    if turn.number > 1:
        reusable = reuse.reusable(await script_calls.of_earlier_attempts(db, script.workflow, turn.id))
    cause = ""
    for _ in range(_TRIES):
        past = await _past(runtime, script)
        work = partial(interpreter.advance, program=program, past=past, results=results, reusable=reusable)
        try:
            return await runtime.shared(Pool).run(work)
        except MontyCrashedError as error:
            cause = str(error)
    return Stretch(line=script.line or 1, error=f"The interpreter keeps crashing on this script: {cause}")


async def _past(runtime: Runtime, script: ScriptRecord) -> Paused | Sequence[Entry] | None:
    kept = runtime.shared(_kept).pop(script.id, None)
    if not script.has_begun:
        return None
    if kept and kept.paused.state.handed == script.handed:
        return kept.paused
    return await script_calls.journal(runtime.db, script.id)


async def _record(runtime: Runtime, tx: Transaction, script: ScriptRecord, stretch: Stretch) -> None:
    await script_calls.add(tx, script.id, script.calls, [_new_call(runtime, each) for each in stretch.made])
    await script_calls.mark_handed(tx, script.id, script.handed, stretch.handed)
    if stretch.error and stretch.handed and stretch.handed[-1].raises:
        await script_calls.mark_failed(tx, script.id, stretch.handed[-1].key)  # a retry should wait or ask again
    if printed := stretch.printed.rstrip():
        await events.notice(tx, script.id, printed)
    await scripts.change(
        tx,
        script.id,
        calls=script.calls + len(stretch.made),
        handed=script.handed + len(stretch.handed),
        line=stretch.line,
        result=stretch.result,
        error=stretch.error and tx.redact(stretch.error),
    )


def _new_call(runtime: Runtime, made: Made) -> NewCall:
    request = made.request
    seconds = request.seconds if isinstance(request, Sleep | WaitFor | Ask) else None
    match request:
        case Agent(goal=about) | Notify(text=about) | WaitFor(name=about) | Ask(question=about):
            pass
        case Sleep():
            about = f"{seconds:,.10g} s"
        case ToolUse():
            about = invoke.summarise(runtime.secrets, request.name, request.arguments)
    summary = one_line(runtime.secrets.redact(about[:1000]), 90)
    return NewCall(made.key, made.function, made.arguments, summary, made.line, seconds)
