"""One step's model call. Its reply is stored whole or not at all, and a retry returns what is stored."""

import asyncio
import logging
import random
import time
from collections import defaultdict
from contextlib import AbstractAsyncContextManager, nullcontext, suppress

from perdure.activities import context_window, replies
from perdure.core import requests as r
from perdure.core.errors import PerdureError, SupersededError, UnavailableError
from perdure.core.ids import token
from perdure.core.settings.model import ModelChoice
from perdure.llm.errors import ContextOverflowError, ModelAwayError, ModelError
from perdure.store import events, messages, sessions, turns, usage
from perdure.store.database import Row
from perdure.store.sessions import Session
from perdure.store.turns import Turn
from perdure.tools.runtime import Runtime

log = logging.getLogger(__name__)
_MOST_OVERFLOWS = 4
# Images cost few tokens, so they could fill the worker's memory long before they fill the context.
_MOST_IMAGE_BYTES = 100_000_000
_LONGEST_BACK_OFF = 30
_LONGEST_RETRY_AFTER = 3600
_LIVE_INTERVAL = 0.04


async def ask(runtime: Runtime, request: r.ModelRequest) -> r.ModelOutcome:
    turn = await runtime.turn(request.ref.turn)
    try:
        return await _step(runtime, request, turn)
    except (UnavailableError, SupersededError):
        raise
    except PerdureError as error:
        return await _fail(runtime, request, str(error))
    except Exception as error:
        log.exception("A step of %s failed", turn.id)
        return await _fail(runtime, request, f"Perdure failed with {type(error).__name__}. See `perdure logs worker`.")


async def _step(runtime: Runtime, request: r.ModelRequest, turn: Turn) -> r.ModelOutcome:
    row = turns.current(request.ref, await turns.before_step(runtime.db, turn.id))
    if stored := await replies.stored_outcome(runtime.db, turn, row, row["calling"]):
        return stored
    await _check_budgets(runtime, turn, row)
    if row["steered"]:
        await _take_steering(runtime, request.ref, turn, row["steps"])
    session, model = await sessions.get(runtime.db, turn.session_id), context_window.model_of(turn, request.model)
    view = await runtime.shared(context_window.Views).of(turn, session, model)
    full = view.tokens(session) > context_window.window_of(session, model) * turn.settings.agent.compact_at
    if full and await context_window.removable(runtime, turn, session, model, force=False):
        return r.ModelOutcome("compact")
    live = _LiveText(runtime, turn.id)
    try:
        if view.image_bytes > _MOST_IMAGE_BYTES:
            raise ContextOverflowError(f"Its images may have {_MOST_IMAGE_BYTES:,} bytes together.", 0)
        async with _slot(runtime, turn):
            reply = await runtime.models.ask(
                model,
                context_window.squeezed(view, model, row["overflows"]),
                tools=session.tools,
                # A schema would rule out tool calls, and large models follow the prompt without one.
                schema=turn.profile.answer_schema if model.lean and not session.tools else None,
                on_piece=live.add if turn.depth == 0 else None,
                urgent=turn.kind == "chat",
            )
    except ContextOverflowError as error:
        return await _after_overflow(runtime, request, turn, session, model, error)
    except ModelError as error:
        return await _after_failure(runtime, request, turn, error)
    if not reply.text.strip() and not reply.calls and request.failures < 2:
        await usage.record(runtime.db, turn.owner, turn.id, turn.kind, model.label, reply.usage)
        return r.ModelOutcome("retry", delay=0.2)
    return await replies.store(runtime, request.ref, turn, model, row["steps"] + 1, reply)


async def _check_budgets(runtime: Runtime, turn: Turn, row: Row) -> None:
    steps = turn.profile.max_steps or turn.settings.agent.max_steps
    tokens = turn.profile.max_tokens or turn.settings.agent.max_tokens
    if row["steps"] >= steps:
        raise PerdureError(f"Stopped at the budget of {steps:,} steps. Send another message to go on.")
    if tokens and row["prompt_tokens"] + row["completion_tokens"] >= tokens:
        raise PerdureError(f"Stopped at the budget of {tokens:,} tokens. Send another message to go on.")
    shared = turn.settings.delegation.token_budget
    if turn.depth and await turns.tokens_of_descendants(runtime.db, turn.root_id) >= shared:
        raise PerdureError(f"The sub-agents have used their shared budget of {shared:,} tokens.")


async def _take_steering(runtime: Runtime, ref: r.TurnRef, turn: Turn, step: int) -> None:
    for waiting in await turns.steering(runtime.db, turn.session_id):
        async with turns.hold(runtime.db, ref) as (tx, _):
            if await turns.merge(tx, waiting["id"], into=turn.id):
                place = {"turn_id": turn.id, "step": step, "position": waiting["number"], "images": waiting["images"]}
                await messages.add(tx, turn.owner, turn.session_id, "user", waiting["text"], **place)


def _slots(_: Runtime) -> dict[int, asyncio.Semaphore]:
    return {}


def _slot(runtime: Runtime, turn: Turn) -> AbstractAsyncContextManager[None]:
    """Sub-agents of every depth share the model calls that one worker makes at a time. Chat does not queue."""
    limit = turn.settings.delegation.max_concurrent
    return runtime.shared(_slots).setdefault(limit, asyncio.Semaphore(limit)) if turn.depth else nullcontext()


async def _after_overflow(
    runtime: Runtime,
    request: r.ModelRequest,
    turn: Turn,
    session: Session,
    model: ModelChoice,
    error: ContextOverflowError,
) -> r.ModelOutcome:
    async with turns.hold(runtime.db, request.ref) as (tx, row):
        await turns.change(tx, turn.id, overflows=row["overflows"] + 1)
        if error.window:
            await sessions.change(tx, session.id, learned_window=session.learned_window | {model.label: error.window})
    if row["overflows"] >= _MOST_OVERFLOWS:
        raise PerdureError(f"The request does not fit the model's context, even after compaction. {error}")
    return r.ModelOutcome("compact")


async def _after_failure(runtime: Runtime, request: r.ModelRequest, turn: Turn, error: ModelError) -> r.ModelOutcome:
    settings = turn.settings.model
    has_fallback = request.model < len(settings.fallbacks)
    if isinstance(error, ModelAwayError) and request.waited < settings.outage_seconds:
        back_off = min(_LONGEST_BACK_OFF, 0.5 * 2 ** min(request.failures, 10)) * random.uniform(1, 1.25)
        delay = max(back_off, error.retry_after)
        if delay <= (settings.outage_seconds if has_fallback else _LONGEST_RETRY_AFTER) or not error.retry_after:
            await events.notice(
                runtime.db, turn.id, f"{str(error).rstrip('.')}. Waiting {delay:.0f} s, then trying again."
            )
            return r.ModelOutcome("retry", delay=delay)
    if has_fallback:
        await events.notice(
            runtime.db, turn.id, f"Switching to {settings.fallbacks[request.model].label}, after {error}"
        )
        return r.ModelOutcome("fallback")
    waited = f" Gave up after {request.waited:.0f} s." if request.waited else ""
    return await _fail(runtime, request, f"{error}{waited}")


async def _fail(runtime: Runtime, request: r.ModelRequest, message: str) -> r.ModelOutcome:
    async with turns.hold(runtime.db, request.ref) as (tx, _):
        await turns.change(tx, request.ref.turn, error=runtime.secrets.redact(message))
    return r.ModelOutcome("end")


class _LiveText:
    """Sends a reply's pieces to followers, a few at a time. The stored message always follows and replaces them."""

    def __init__(self, runtime: Runtime, turn_id: str) -> None:
        self._runtime, self._turn_id, self._attempt = runtime, turn_id, token()
        self._unsent: defaultdict[str, str] = defaultdict(str)
        self._sent: defaultdict[str, int] = defaultdict(int)
        self._due = 0.0

    async def add(self, kind: str, piece: str) -> None:
        self._unsent[kind] += piece
        if time.monotonic() < self._due:
            return
        for name in list(self._unsent):
            text = self._unsent.pop(name)
            with suppress(UnavailableError):  # the reply is worth more than its preview
                await events.live(self._runtime.db, self._turn_id, name, text, self._sent[name], attempt=self._attempt)
            self._sent[name] += len(text)
        self._due = time.monotonic() + _LIVE_INTERVAL
