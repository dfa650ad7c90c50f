"""What a turn does when a model call gives no reply: wait, compact, switch model or fail."""

import random

from perdure.core.errors import PerdureError
from perdure.core.settings.model import ModelChoice
from perdure.llm.advice import window_advice
from perdure.llm.errors import ContextOverflowError, EmptyReplyError, ModelError, ModelUnavailableError
from perdure.runtime.process import Runtime
from perdure.schemas.turns import TurnRef
from perdure.store import events, sessions, turns
from perdure.store.sessions import SessionRecord
from perdure.store.turn_records import TurnRecord
from perdure.workflows.contract import ModelOutcome, ModelRequest

_MOST_OVERFLOWS = 4
_MOST_EMPTY_REPLIES = 3
_LONGEST_BACK_OFF = 30
_LONGEST_RETRY_AFTER = 3600


async def after_overflow(
    runtime: Runtime, ref: TurnRef, session: SessionRecord, model: ModelChoice, error: ContextOverflowError
) -> ModelOutcome:
    async with turns.hold(runtime.db, ref) as (tx, progress):
        await turns.change(tx, ref.turn, overflows=progress.overflows + 1)
        if error.window:
            await sessions.change(tx, session.id, learned_window=session.learned_window | {model.label: error.window})
    if progress.overflows >= _MOST_OVERFLOWS:
        problem = f"The request does not fit the model's context, even after compaction. {error}"
        raise PerdureError(f"{problem} {window_advice(model)}".strip())
    return ModelOutcome("summarise")


async def after_failure(
    runtime: Runtime, request: ModelRequest, turn: TurnRecord, error: ModelError, took: float
) -> ModelOutcome:
    """`took` is how long the failed call lasted, which counts towards the outage."""
    settings = turn.settings.model
    has_fallback = request.model < len(settings.fallbacks)
    if isinstance(error, EmptyReplyError) and await _may_ask_again(runtime, request):
        return ModelOutcome("retry", delay=0.2)
    if isinstance(error, ModelUnavailableError) and request.waited < settings.outage_seconds:
        back_off = min(_LONGEST_BACK_OFF, 0.5 * 2 ** min(request.failures, 10)) * random.uniform(1, 1.25)
        delay = max(back_off, error.retry_after)
        patience = settings.outage_seconds if has_fallback else _LONGEST_RETRY_AFTER
        if delay <= patience or not error.retry_after:
            await events.notice(runtime.db, turn.id, f"{error} Waiting {delay:.0f} s, then trying again.")
            return ModelOutcome("retry", delay=delay, took=took)
    if has_fallback:
        following = settings.fallbacks[request.model]
        await events.notice(runtime.db, turn.id, f"Switching to {following.label}, after {error}")
        return ModelOutcome("fallback")
    return await fail(runtime, request.ref, f"{error} {_why_given_up(error, request)}".strip())


def _why_given_up(error: ModelError, request: ModelRequest) -> str:
    if not isinstance(error, ModelUnavailableError):
        return ""
    if error.retry_after > _LONGEST_RETRY_AFTER:
        return f"The server asks for a wait of {error.retry_after / 3600:.1f} hours. Send the message again after that."
    if request.waited:
        return f"Gave up after {request.waited:.0f} s."
    return ""


async def fail(runtime: Runtime, ref: TurnRef, message: str) -> ModelOutcome:
    async with turns.hold(runtime.db, ref) as (tx, _):
        await turns.change(tx, ref.turn, error=message)
    return ModelOutcome("end")


async def _may_ask_again(runtime: Runtime, request: ModelRequest) -> bool:
    """Empty replies are counted for each model at each step."""
    async with turns.hold(runtime.db, request.ref) as (tx, progress):
        place = f"{progress.steps}.{request.model}"
        count = progress.repetition.empty.get(place, 0) + 1
        repetition = progress.repetition.model_copy(update={"empty": {place: count}})
        await turns.change(tx, request.ref.turn, repetition=repetition)
    return count < _MOST_EMPTY_REPLIES
