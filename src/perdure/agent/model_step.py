"""One step's model call. Its reply is stored whole or not at all, and a retry returns what is stored."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, nullcontext
from functools import partial

from cachetools import TTLCache

from perdure.agent import context_window, live_text, model_failures, past_requests, refusals, replies, summaries
from perdure.agent.context_window import View, Views
from perdure.core.errors import PerdureError, SupersededError, UnavailableError
from perdure.core.settings.model import ModelChoice
from perdure.llm import tokens
from perdure.llm.errors import ContextOverflowError, EmptyReplyError, ModelError
from perdure.llm.types import Reply
from perdure.runtime.crashes import Crashes
from perdure.runtime.meter import AtCap, Call
from perdure.runtime.process import Runtime
from perdure.schemas.turns import TurnRef
from perdure.store import messages, sessions, turns, usage
from perdure.store.sessions import SessionRecord
from perdure.store.turn_records import TurnProgress, TurnRecord
from perdure.store.usage import StepCall
from perdure.workflows.contract import ModelOutcome, ModelRequest

log = logging.getLogger(__name__)
Work = Callable[[Runtime, ModelRequest, TurnRecord], Awaitable[ModelOutcome]]
# Images cost few tokens, so they could fill the worker's memory long before they fill the context.
_MOST_IMAGE_BYTES = 100_000_000
_REMEMBERED_ROOTS = 1000
_SUM_SECONDS = 1
_FAR_TOKENS = 5_000_000


async def ask(runtime: Runtime, request: ModelRequest) -> ModelOutcome:
    return await _outcome_of(_step, runtime, request)


async def summarise(runtime: Runtime, request: ModelRequest) -> ModelOutcome:
    return await _outcome_of(_summary, runtime, request)


async def _outcome_of(work: Work, runtime: Runtime, request: ModelRequest) -> ModelOutcome:
    """A step and a summary meet budgets and a provider's failures in the same way."""
    turn = await runtime.turn(request.ref.turn)
    started = time.monotonic()
    try:
        async with runtime.shared(Crashes).at_work_on(turn.id):
            return await work(runtime, request, turn)
    except AtCap as cap:
        return ModelOutcome("budget", delay=cap.seconds)
    except ModelError as error:
        return await model_failures.after_failure(runtime, request, turn, error, time.monotonic() - started)
    except (UnavailableError, SupersededError):
        raise
    except PerdureError as error:
        return await model_failures.fail(runtime, request.ref, str(error))
    except Exception as error:
        log.exception("A step of %s failed", turn.id)
        problem = f"Perdure failed with {type(error).__name__}. See `perdure logs worker`."
        return await model_failures.fail(runtime, request.ref, problem)


async def _summary(runtime: Runtime, request: ModelRequest, turn: TurnRecord) -> ModelOutcome:
    await summaries.compact_for_turn(runtime, request, turn, await _model_of(runtime, turn, request.model))
    return ModelOutcome("ask")


async def _step(runtime: Runtime, request: ModelRequest, turn: TurnRecord) -> ModelOutcome:
    progress = await turns.before_step(runtime.db, turn.id)
    turns.require_current(request.ref, progress)
    if stored := await replies.stored_outcome(runtime.db, turn, progress, progress.has_open_calls):
        return stored
    await _check_limits(runtime, turn, progress)
    if progress.is_steered:
        await _take_steering(runtime, request.ref, turn, progress.steps)
    session = await sessions.get(runtime.db, turn.session_id)
    model = await _model_of(runtime, turn, request.model)
    view = await runtime.shared(Views).of(turn, session, model)
    full = view.tokens(session) > context_window.window_of(session, model) * turn.settings.agent.compact_at
    if full and await summaries.removable(runtime, turn, session, model, force=False):
        return ModelOutcome("summarise")
    try:
        async with _slot(runtime, turn):
            send = partial(_send, runtime, request, turn, session, progress)
            reply = await refusals.ask_around(runtime, turn, session, view, send)
    except ContextOverflowError as error:
        return await model_failures.after_overflow(runtime, request.ref, session, model, error)
    if reply.is_empty and reply.cut:
        hint = " Raise model.max_output_tokens, or lower model.reasoning_effort." if reply.cut == "length" else ""
        raise ModelError(f"{model.label}: The reply was cut off {replies.why_cut(reply)} before any answer.{hint}")
    if reply.is_empty:
        raise EmptyReplyError(f"{model.label} keeps sending empty replies. Send the message again, or switch model.")
    return await replies.store(runtime, request.ref, turn, view.origin, progress.steps + 1, reply)


async def _send(
    runtime: Runtime, asked: ModelRequest, turn: TurnRecord, session: SessionRecord, progress: TurnProgress, view: View
) -> Reply:
    model = view.origin.model
    request = context_window.request_for(turn, view, progress.overflows)
    size = tokens.likely(view.estimate if request.messages is view.request.messages else tokens.in_request(request))
    if view.image_bytes > _MOST_IMAGE_BYTES:
        raise ContextOverflowError(f"Its images may have {_MOST_IMAGE_BYTES:,} bytes together.")
    if model.provider == "ollama" and size > model.context_window:  # Ollama would cut it, and not say so
        raise ContextOverflowError(f"It has about {size:,} tokens, and {model.label} takes {model.context_window:,}.")
    seen = session.context_tokens
    step = StepCall(progress.steps + 1, past_requests.parts_of(view, session, progress.overflows, asked.model))
    with live_text.streaming(runtime, turn.id) as live:
        on_piece = live.add if turn.depth == 0 else None
        call = Call(model, request, turn.kind, max(size, seen), seen, on_piece, step)
        return await runtime.meter.for_turn(asked.ref, turn, call)


async def _model_of(runtime: Runtime, turn: TurnRecord, index: int) -> ModelChoice:
    """The turn's own model, which was looked up when the turn began, or one of its fallbacks."""
    if index == 0:
        return turn.settings.model
    return await runtime.models.describe(turn.settings.model.fallbacks[index - 1])


async def _check_limits(runtime: Runtime, turn: TurnRecord, progress: TurnProgress) -> None:
    steps = turn.profile.max_steps or turn.settings.agent.max_steps
    if progress.steps >= steps:
        raise PerdureError(f"Stopped at the budget of {steps:,} steps. Send another message to go on.")
    shared = turn.settings.delegation.token_budget
    if turn.depth and await _has_used_up(runtime, turn.root_id, shared):
        raise PerdureError(f"The sub-agents have used their shared budget of {shared:,} tokens.")


def _far_from_the_limit(_: Runtime) -> TTLCache[str, bool]:
    return TTLCache(_REMEMBERED_ROOTS, ttl=_SUM_SECONDS)


async def _has_used_up(runtime: Runtime, root_id: str, limit: int) -> bool:
    """The sum takes longer the more sub-agents there are, so it is made for each call only near the limit."""
    is_far = runtime.shared(_far_from_the_limit)
    if root_id in is_far:
        return False
    left = limit - await usage.tokens_of_descendants(runtime.db, root_id)
    if left > _FAR_TOKENS:
        is_far[root_id] = True
    return left <= 0


async def _take_steering(runtime: Runtime, ref: TurnRef, turn: TurnRecord, step: int) -> None:
    for waiting in await turns.steering(runtime.db, turn.session_id):
        async with turns.hold(runtime.db, ref) as (tx, _):
            if await turns.merge(tx, waiting.id, into=turn.id):
                place = {"turn_id": turn.id, "step": step, "position": waiting.number, "images": waiting.images}
                await messages.add(tx, turn.owner, turn.session_id, "user", waiting.text, **place)


def _slots(_: Runtime) -> dict[int, asyncio.Semaphore]:
    return {}


def _slot(runtime: Runtime, turn: TurnRecord) -> AbstractAsyncContextManager[None]:
    """Sub-agents of every depth share the model calls that one worker makes at a time. Chat does not queue."""
    limit = turn.settings.delegation.max_concurrent
    if not turn.depth:
        return nullcontext()
    return runtime.shared(_slots).setdefault(limit, asyncio.Semaphore(limit))
