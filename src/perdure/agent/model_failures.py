"""What a turn does when a model call gives no reply: wait, compact, switch model or fail."""

import random

from perdure.core import requests as r
from perdure.core.errors import PerdureError
from perdure.core.settings.model import ModelChoice
from perdure.llm.advice import window_advice
from perdure.llm.errors import ContextOverflowError, EmptyReplyError, ModelError, ModelUnavailableError
from perdure.runtime.process import Runtime
from perdure.store import events, sessions, turns
from perdure.store.sessions import SessionRecord
from perdure.store.turns import TurnRecord

_MOST_OVERFLOWS = 4
_MOST_EMPTY_REPLIES = 3
_LONGEST_BACK_OFF = 30
_LONGEST_RETRY_AFTER = 3600


async def after_overflow(
    runtime: Runtime, ref: r.TurnRef, session: SessionRecord, model: ModelChoice, error: ContextOverflowError
) -> r.ModelOutcome:
    async with turns.hold(runtime.db, ref) as (tx, row):
        await turns.change(tx, ref.turn, overflows=row["overflows"] + 1)
        if error.window:
            await sessions.change(tx, session.id, learned_window=session.learned_window | {model.label: error.window})
    if row["overflows"] >= _MOST_OVERFLOWS:
        problem = f"The request does not fit the model's context, even after compaction. {error}"
        raise PerdureError(f"{problem} {window_advice(model)}".strip())
    return r.ModelOutcome("summarise")


async def after_failure(
    runtime: Runtime, request: r.ModelRequest, turn: TurnRecord, error: ModelError, took: float
) -> r.ModelOutcome:
    """`took` is how long the failed call lasted, which counts towards the outage."""
    settings = turn.settings.model
    has_fallback = request.model < len(settings.fallbacks)
    if isinstance(error, EmptyReplyError) and await _may_ask_again(runtime, request):
        return r.ModelOutcome("retry", delay=0.2)
    if isinstance(error, ModelUnavailableError) and request.waited < settings.outage_seconds:
        back_off = min(_LONGEST_BACK_OFF, 0.5 * 2 ** min(request.failures, 10)) * random.uniform(1, 1.25)
        delay = max(back_off, error.retry_after)
        if delay <= (settings.outage_seconds if has_fallback else _LONGEST_RETRY_AFTER) or not error.retry_after:
            await events.notice(runtime.db, turn.id, f"{error} Waiting {delay:.0f} s, then trying again.")
            return r.ModelOutcome("retry", delay=delay, took=took)
    if has_fallback:
        following = settings.fallbacks[request.model]
        await events.notice(runtime.db, turn.id, f"Switching to {following.label}, after {error}")
        return r.ModelOutcome("fallback")
    return await fail(runtime, request.ref, f"{error} {_why_given_up(error, request)}".strip())


def _why_given_up(error: ModelError, request: r.ModelRequest) -> str:
    if not isinstance(error, ModelUnavailableError):
        return ""
    if error.retry_after > _LONGEST_RETRY_AFTER:
        return f"The server asks for a wait of {error.retry_after / 3600:.1f} hours. Send the message again after that."
    return f"Gave up after {request.waited:.0f} s." if request.waited else ""


async def fail(runtime: Runtime, ref: r.TurnRef, message: str) -> r.ModelOutcome:
    async with turns.hold(runtime.db, ref) as (tx, _):
        await turns.change(tx, ref.turn, error=runtime.secrets.redact(message))
    return r.ModelOutcome("end")


async def _may_ask_again(runtime: Runtime, request: r.ModelRequest) -> bool:
    """Empty replies are counted for each model at each step."""
    async with turns.hold(runtime.db, request.ref) as (tx, row):
        place = f"{row['steps']}.{request.model}"
        count = row["repetition"].get("empty", {}).get(place, 0) + 1
        await turns.change(tx, request.ref.turn, repetition=row["repetition"] | {"empty": {place: count}})
    return bool(count < _MOST_EMPTY_REPLIES)
