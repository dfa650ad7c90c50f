"""Runs one tool call and records its result."""

import asyncio
import hashlib
import json
import time
from functools import partial
from typing import Any

from temporalio import activity

from perdure import sandboxes
from perdure.activities import head_starts
from perdure.agent import hooks
from perdure.backends.sandbox import SandboxUnavailableError
from perdure.core import requests as r
from perdure.core.errors import UnavailableError
from perdure.core.text import clip
from perdure.llm.prompt import context_note
from perdure.llm.transcript import result_limit
from perdure.runtime.process import Runtime
from perdure.store import calls, events, sessions, turns
from perdure.tools import registry
from perdure.tools.context import ToolContext
from perdure.tools.invoke import invoke
from perdure.tools.tool import Result, Suspended

# How long a local activity works on a call before a regular one, which heartbeats, takes over.
QUICK_SECONDS = 0.6
_MOST_AWAY = 120  # about half an hour
# Calls in a row that repeat a recent call and its result: when the model is told, and when it is stopped.
_FAILING = (2, 5)
_SUCCEEDING = (10, 100)
_SUCCEEDING_SMALL = (1, 4)
_RECENT = 12


def give_head_start(ctx: ToolContext) -> None:
    """Begin a step's first call while Temporal carries the reply to the workflow, which will ask for this very call.

    That request may go to another worker, so this is only for calls that two workers can safely attempt at once.
    """
    tool = registry.built_in().get(ctx.call.name)
    if tool and not tool.slow and (tool.effect == "read" or tool.name == "terminal"):
        request = r.CallRequest(ctx.ref, ctx.call.id, quick=True)
        head_starts.give(ctx.runtime, request, partial(_attempt, ctx, request))


async def run(runtime: Runtime, request: r.CallRequest) -> r.CallOutcome:
    turn = await runtime.turn(request.ref.turn)
    call = await calls.get(runtime.db, request.call)
    if call.finished:
        return r.CallOutcome("done")
    session = await sessions.get(runtime.db, turn.session_id)
    return await _attempt(ToolContext(runtime, request.ref, turn, session, call), request)


async def _attempt(ctx: ToolContext, request: r.CallRequest) -> r.CallOutcome:
    runtime = ctx.runtime
    turn = ctx.turn
    tool = registry.built_in().get(ctx.call.name)
    if request.quick and tool and tool.sandbox and not sandboxes.is_at_hand(runtime, turn, ctx.session):
        return r.CallOutcome("slow")
    started = time.monotonic()
    try:
        result = await _invoke(ctx, request.quick, resumable=bool(tool and tool.effect != "once"))
    except Suspended as suspended:
        return suspended.outcome
    except SandboxUnavailableError as error:
        cause = runtime.secrets.redact(str(error))
        if request.away < _MOST_AWAY:
            if not request.away:
                await events.notice(runtime.db, turn.id, f"{cause} Waiting for the sandbox.")
            return r.CallOutcome("away", time.monotonic() - started)
        result = Result(f"Error: {cause} The sandbox stayed away, so the outcome is unknown.", ok=False)
    await _record(ctx, result)
    return r.CallOutcome("done")


async def _invoke(ctx: ToolContext, quick: bool, resumable: bool) -> Result:
    """A resumable call is let go when its moment is up, or when the worker drains. Its command runs on."""
    if not resumable:
        return await invoke(ctx)
    work = asyncio.create_task(invoke(ctx))
    draining = asyncio.create_task(activity.wait_for_worker_shutdown())
    try:
        await asyncio.wait([work, draining], timeout=QUICK_SECONDS if quick else None, return_when="FIRST_COMPLETED")
        if work.done():
            return work.result()
        raise Suspended(r.CallOutcome("slow")) if quick else UnavailableError("The worker is shutting down.")
    finally:
        work.cancel()
        draining.cancel()


async def _record(ctx: ToolContext, result: Result) -> None:
    turn = ctx.turn
    call = ctx.call
    notes = await hooks.gather(lambda each: each.note_for_result(ctx, result))
    limit = result.limit or result_limit(turn.settings.model)
    hint = "" if turn.settings.model.is_small else f'; read_output(call="{call.id}", offset={limit * 3 // 5}) has them'
    async with turns.hold(ctx.runtime.db, ctx.ref) as (tx, row):
        repetition = _count_repeats(row["repetition"], [call.name, call.arguments, result.text], result.ok)
        succeeding = _SUCCEEDING_SMALL if turn.settings.model.is_small else _SUCCEEDING
        if repetition["failing"] >= _FAILING[0] or repetition["streak"] >= succeeding[0]:
            notes.append("You are repeating the same call and getting the same result. Try another way, or answer.")
        recorded = await calls.finish(
            tx,
            call,
            ok=result.ok,
            output=result.text,
            shown=clip(result.text, limit, hint),
            note=ctx.runtime.secrets.redact(context_note(*notes)),
            details=result.details,
            images=result.images,
        )
        if recorded:
            looping = repetition["failing"] >= _FAILING[1] or repetition["streak"] >= succeeding[1]
            error = f"Stopped a loop: the model kept repeating {call.summary}" if looping else row["error"]
            await turns.change(tx, turn.id, repetition=repetition, error=error)


def _count_repeats(known: dict[str, Any], identity: list[Any], ok: bool) -> dict[str, Any]:
    """Anything new ends a streak, so editing and rerunning a failing test is no loop, and A-B-A-B is one."""
    mark = hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:10]
    recent = known.get("recent", [])
    repeated = mark in recent
    return known | {
        "recent": [*recent, mark][-_RECENT:],
        "streak": known.get("streak", 0) + 1 if repeated else 0,
        "failing": known.get("failing", 0) + (not ok) if repeated else 0,
    }
