"""One step of a script: take in what has ended, let the script go on, and begin what it asks for."""

import time

from perdure.agent import replies
from perdure.agent.scripts import launching, waiting
from perdure.core.text import clip
from perdure.core.workflow_names import TURN
from perdure.runtime.process import Runtime
from perdure.schemas.turns import TurnRef
from perdure.schemas.workflows import waits_for
from perdure.scripts import results
from perdure.scripts.values import as_text
from perdure.store import approvals, script_calls, scripts, turns
from perdure.store.database import Transaction
from perdure.store.script_calls import Standing, Work
from perdure.store.scripts import ScriptRecord
from perdure.store.turn_records import TurnRecord
from perdure.workflows.contract import Child, ScriptStep

REPLY_CHARACTERS = 64 * 1024
_LONGEST_STEP_SECONDS = 1
_SOONEST = 0.01


async def advance(runtime: Runtime, ref: TurnRef) -> ScriptStep:
    from perdure.agent.scripts import interpreting  # a worker that runs no script loads no interpreter

    turn = await runtime.turn(ref.turn)
    deadline = time.monotonic() + _LONGEST_STEP_SECONDS
    while True:
        script, standing = await _take_in(runtime, ref, turn)
        has_news = not script.is_over and (standing.has_results or not script.has_begun)
        is_resting = standing.has_queue and interpreting.rest_left(runtime, turn.id) > 0
        if not has_news or is_resting or time.monotonic() > deadline:
            break
        await interpreting.advance(runtime, ref, turn, script)

    await launching.launch(runtime, ref, turn)
    async with turns.hold(runtime.db, ref) as (tx, _):
        work = await script_calls.work_under_way(tx, turn.id)
        standing = await script_calls.standing(tx, turn.id)
        if script.is_over and not work and not standing.has_queue:
            await _end(tx, script)
            return ScriptStep(is_final=True)
        await scripts.note_progress(tx, turn.id, is_at_work=bool(work) or standing.has_results)

    seconds = standing.seconds_to_next
    if standing.has_queue and not work:  # those that were to begin were refused
        seconds = 0
    elif not script.is_over and (standing.has_results or not script.has_begun):
        seconds = interpreting.rest_left(runtime, turn.id) if standing.has_queue else 0
    return ScriptStep(
        agents=[_child(each) for each in work if each.function == "agent"],
        calls=[replies.request_for(each.subject, each.tool, each.summary) for each in work if each.tool],
        seconds=None if seconds is None else max(seconds, _SOONEST),
        line=script.line,
        waits_for=waits_for(standing.running),
    )


async def _take_in(runtime: Runtime, ref: TurnRef, turn: TurnRecord) -> tuple[ScriptRecord, Standing]:
    async with turns.hold(runtime.db, ref) as (tx, _):
        script = await scripts.get(tx, turn.id)
        if script.is_over:
            await _wind_down(tx, turn, script)
        else:
            await waiting.attend(tx, turn, runtime.host)
        await results.collect(tx, turn.id)
        return script, await script_calls.standing(tx, turn.id)


async def _wind_down(tx: Transaction, turn: TurnRecord, script: ScriptRecord) -> None:
    """Sub-agents and tools that have begun run to their end, so that a retry need not repeat them."""
    await waiting.notify(tx, turn)
    await script_calls.drop(tx, turn.id, ["sleep", "wait_for", "ask"], ["queued", "running"])
    if script.error:
        await script_calls.drop(tx, turn.id, ["agent", "tool"], ["queued"])
        await approvals.withdraw(tx, turn.id)


async def _end(tx: Transaction, script: ScriptRecord) -> None:
    if script.result is None:
        await turns.change(tx, script.id, error=script.error)
    else:
        reply = "" if script.result == "null" else as_text(script.result)
        await turns.change(tx, script.id, reply=clip(reply, REPLY_CHARACTERS))


def _child(agent: Work) -> Child:
    return Child(TURN, agent.subject, f"agent: {agent.summary}", agent.session or "", "agent")
