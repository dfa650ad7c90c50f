"""Runs one tool call and records its result."""

import asyncio
import hashlib
import json
import time
from collections.abc import Callable, Coroutine
from typing import Any, NamedTuple

from perdure import sandboxes
from perdure.agent import goals, hooks
from perdure.backends.sandbox import SandboxUnavailableError
from perdure.checkpoints import recording
from perdure.core.errors import UnavailableError
from perdure.core.text import clip
from perdure.llm.prompt import context_note
from perdure.llm.transcript import result_limit
from perdure.runtime.crashes import Crashes
from perdure.runtime.process import Runtime
from perdure.store import calls, events, sessions, turns
from perdure.store import sandboxes as sandbox_records
from perdure.store.calls import ToolCall
from perdure.store.turn_records import Repetition
from perdure.tools import invoke, registry, user_hooks
from perdure.tools.context import ToolContext
from perdure.tools.tool import Result, Suspended, Tool
from perdure.workflows.contract import CallOutcome, CallRequest

WaitForShutdown = Callable[[], Coroutine[Any, Any, None]]


class Limits(NamedTuple):
    warn: int
    stop: int


# How long a local activity works on a call before a regular one, which heartbeats, takes over.
QUICK_SECONDS = 0.6
_MOST_AWAY = 120  # about half an hour

# Calls in a row that repeat a recent call and its result: when the model is told, and when it is stopped.
_FAILING = Limits(warn=2, stop=5)
_SUCCEEDING = Limits(warn=10, stop=100)
_SUCCEEDING_SMALL = Limits(warn=1, stop=4)
_RECENT = 12


async def run(runtime: Runtime, request: CallRequest, wait_for_shutdown: WaitForShutdown) -> CallOutcome:
    turn = await runtime.turn(request.ref.turn)
    call = await calls.get(runtime.db, request.call)
    if call.finished:
        return CallOutcome("done")

    session = await sessions.get(runtime.db, turn.session_id)
    tool = registry.built_in().get(call.name)
    if request.quick and tool and tool.sandbox and not sandboxes.is_at_hand(runtime, turn, session):
        return CallOutcome("slow")

    has_hooks = any(user_hooks.wanted(turn, session, event, call.name) for event in ("before_tool", "after_tool"))
    crashes = runtime.shared(Crashes)
    if request.quick and (has_hooks or crashes.suspects(turn.id)):
        return CallOutcome("slow")

    ctx = ToolContext(runtime, request.ref, turn, session, call)
    # A call that follows a command is under way for hours, and the command runs outside the worker.
    if (tool and tool.sandbox and tool.timeout is None) or goals.is_check(call):
        return await _run_and_record(ctx, tool, request, wait_for_shutdown)
    async with crashes.at_work_on(turn.id):
        return await _run_and_record(ctx, tool, request, wait_for_shutdown)


async def _run_and_record(
    ctx: ToolContext, tool: Tool | None, request: CallRequest, wait_for_shutdown: WaitForShutdown
) -> CallOutcome:
    runtime = ctx.runtime
    started = time.monotonic()
    try:
        if ctx.turn.profile.goal and goals.is_check(ctx.call):
            await goals.check(ctx, ctx.turn.profile.goal)
            return CallOutcome("done")
        if tool and tool.effect != "once":
            result = await _invoke_resumable(ctx, request.quick, wait_for_shutdown)
        else:
            result = await invoke.invoke(ctx)
    except Suspended as suspended:
        if suspended.outcome.next == "wait" and await recording.is_open(runtime, ctx.turn.id):
            if request.quick:
                return CallOutcome("slow")
            await recording.close(runtime, ctx.turn)  # whatever changes while the user is asked is the user's
        return suspended.outcome
    except SandboxUnavailableError as error:
        if not request.away:
            await events.notice(runtime.db, ctx.turn.id, f"{error} Waiting for the sandbox.")
        if request.away < _MOST_AWAY:
            return CallOutcome("away", time.monotonic() - started)
        lost = Result(f"Error: {error} The sandbox stayed away, so the outcome is unknown.", ok=False)
        result = invoke.redacted(runtime, lost)
    if ctx.in_script:
        await _record_for_script(ctx, result)
    else:
        await _record(ctx, result)
    return CallOutcome("done")


async def _invoke_resumable(ctx: ToolContext, quick: bool, wait_for_shutdown: WaitForShutdown) -> Result:
    """The call is let go when its moment is up, or when the worker drains. Its command runs on."""
    work = asyncio.create_task(invoke.invoke(ctx))
    shutdown = asyncio.create_task(wait_for_shutdown())
    try:
        await asyncio.wait([work, shutdown], timeout=QUICK_SECONDS if quick else None, return_when="FIRST_COMPLETED")
        if work.done():
            return work.result()
        if quick:
            raise Suspended(CallOutcome("slow"))
        raise UnavailableError("The worker is shutting down.")
    finally:
        work.cancel()
        shutdown.cancel()


async def _record_for_script(ctx: ToolContext, result: Result) -> None:
    """A script may well repeat a call, and takes no notes. Those go to whoever follows it."""
    async with turns.hold(ctx.runtime.db, ctx.ref) as (tx, _):
        if await calls.finish(tx, ctx.call, ok=result.ok, output=result.text, details=result.details) and ctx.notices:
            await events.notice(tx, ctx.turn.id, "\n".join(ctx.notices))
            await sandbox_records.mark_told(tx, sandboxes.name_of(ctx.turn, ctx.session), ctx.session.id)


async def _record(ctx: ToolContext, result: Result) -> None:
    turn = ctx.turn
    notes = await hooks.gather(lambda each: each.note_for_result(ctx, result))
    succeeding = _SUCCEEDING_SMALL if turn.settings.model.is_small else _SUCCEEDING
    async with turns.hold(ctx.runtime.db, ctx.ref) as (tx, progress):
        repetition = _count_repeats(progress.repetition, ctx.call, result)
        if repetition.failing >= _FAILING.warn or repetition.streak >= succeeding.warn:
            notes.append("You are repeating the same call and getting the same result. Try another way, or answer.")
        is_first_result = await calls.finish(
            tx,
            ctx.call,
            ok=result.ok,
            output=result.text,
            shown=_shown(ctx, result),
            note=context_note(*notes),
            details=result.details,
            images=result.images,
        )
        if not is_first_result:
            return
        if ctx.notices:  # until now a retry had to repeat them
            await sandbox_records.mark_told(tx, sandboxes.name_of(turn, ctx.session), ctx.session.id)
        error = progress.error
        if repetition.failing >= _FAILING.stop or repetition.streak >= succeeding.stop:
            error = f"Stopped a loop: the model kept repeating {ctx.call.summary}"
        await turns.change(tx, turn.id, repetition=repetition, error=error)


def _shown(ctx: ToolContext, result: Result) -> str:
    """As much of the result as the model has room for."""
    model = ctx.turn.settings.model
    limit = result.limit or result_limit(model)
    if model.is_small:
        return clip(result.text, limit)
    return clip(result.text, limit, f'; read_output(call="{ctx.call.id}", offset={limit * 3 // 5}) has them')


def _count_repeats(known: Repetition, call: ToolCall, result: Result) -> Repetition:
    """Anything new ends a streak, so editing and rerunning a failing test is no loop, and A-B-A-B is one."""
    identity = json.dumps([call.name, call.arguments, result.text], sort_keys=True)
    mark = hashlib.sha256(identity.encode()).hexdigest()[:10]
    streak = 0
    failing = 0
    if mark in known.recent:
        streak = known.streak + 1
        failing = known.failing + int(not result.ok)
    recent = [*known.recent, mark][-_RECENT:]
    return known.model_copy(update={"recent": recent, "streak": streak, "failing": failing})
