"""The start and the end of a turn."""

import asyncio
from contextlib import suppress

from perdure import sandboxes
from perdure.agent import checks, hooks, labels
from perdure.agent.hooks.base import TurnHooks
from perdure.agent.tool_step import QUICK_SECONDS
from perdure.backends.sandbox import SandboxError
from perdure.checkpoints import recording
from perdure.core.failures import cause_in
from perdure.core.text import clip
from perdure.core.workflow_names import TURN
from perdure.llm.transcript import result_limit
from perdure.runtime import admission
from perdure.runtime.process import Runtime
from perdure.schemas.turns import TurnRef, TurnStatus
from perdure.store import approvals, calls, commands, events, sessions, traces_due, turns, usage
from perdure.store.database import Transaction
from perdure.store.sessions import SessionRecord
from perdure.store.turn_records import TurnProgress, TurnRecord
from perdure.tools import invoke, shell, user_hooks
from perdure.tracing import collector
from perdure.workflows.contract import Child, Children, TurnEnd, TurnState

# Starts without a step in between. A turn that keeps failing for a fault of Perdure's own must end, and say so.
_MOST_RESTARTS = 20


async def next_turn(runtime: Runtime, session_id: str) -> Children:
    for turn in await turns.unfinished(runtime.db, session_id):
        if turn.is_admitted and not turn.fanout:
            child = Child(TURN, turn.id, f"{turn.kind} turn {turn.number}", session_id, turn.kind)
            return Children([child], waits=turn.status == "waiting")
    return Children()


async def begin(runtime: Runtime, turn_id: str, run: str) -> TurnState:
    turn = await runtime.turn(turn_id)
    session = await sessions.get(runtime.db, turn.session_id)
    shown = await labels.of_turn(runtime, turn, session, is_new=not turn.prepared)
    if turn.fanout and await admission.must_wait(runtime, turn_id):
        return TurnState(TurnRef(turn_id, 0), queued=True, labels=shown)
    progress = await turns.begin(runtime.db, turn_id, run)
    is_stuck = progress.restarts > _MOST_RESTARTS and not progress.finished_at
    if is_stuck:
        await turns.change(runtime.db, turn_id, error="The turn keeps failing to start. See `perdure logs worker`.")
    return TurnState(
        TurnRef(turn_id, progress.epoch),
        steps=progress.steps,
        stopping=bool(is_stuck or progress.stopping or progress.finished_at),
        host=_host_of(turn, session),
        setup=checks.has_setup(turn.profile),
        check=checks.has_check(turn.profile),
        is_script=turn.kind == "workflow",
        labels=shown,
    )


async def last_run(runtime: Runtime, turn_id: str) -> str:
    return await turns.last_run(runtime.db, turn_id)


async def host_of(runtime: Runtime, turn_id: str) -> str:
    """The only host that can reach the turn's sandbox, or nothing if any can."""
    turn = await runtime.turn(turn_id)
    return _host_of(turn, await sessions.get(runtime.db, turn.session_id))


def _host_of(turn: TurnRecord, session: SessionRecord) -> str:
    return session.host if sandboxes.host_bound(turn) else ""


async def is_stopped(runtime: Runtime, turn_id: str) -> bool:
    progress = await turns.progress(runtime.db, turn_id)
    return bool(progress.stopping or progress.finished_at)


async def has_ended(runtime: Runtime, turn_id: str) -> bool:
    progress = await turns.progress(runtime.db, turn_id)
    return bool(progress.finished_at)


async def report_host_away(runtime: Runtime, turn_id: str) -> None:
    host = await host_of(runtime, turn_id)
    text = f"Waiting for {host}, which has this session's sandbox. The turn goes on when a worker runs there."
    await events.notice(runtime.db, turn_id, text)


async def halt_commands(runtime: Runtime, turn_id: str) -> int:
    """Kill a stopped turn's foreground commands, and record what they wrote as their results."""
    running = await commands.in_foreground(runtime.db, turn_id)
    turn = await runtime.turn(turn_id)
    session = await sessions.get(runtime.db, turn.session_id)
    open_calls = {call.id: call for call in await calls.unfinished(runtime.db, turn_id)}
    for command in running:
        try:
            runner = await sandboxes.open_runner(runtime, turn, session, [])
            ended = await shell.halt(runner, command)
        except SandboxError:
            continue  # the reconciler tries again
        async with runtime.db.transaction() as tx:
            await turns.lock(tx, turn_id)
            await commands.finish(tx, command.id, ended.state, ended.exit_code, ended.is_large)
            if call := open_calls.get(command.id):
                result = invoke.redacted(runtime, ended.result())
                shown = clip(result.text, result_limit(turn.settings.model))
                await calls.finish(tx, call, ok=result.ok, output=result.text, shown=shown, details=result.details)
    return len(running)


async def finish_unless_open(runtime: Runtime, turn_id: str) -> TurnEnd:
    """Most turns have nothing to wrap up, or only a checkpoint that closes in a moment."""
    turn = await runtime.turn(turn_id)
    has_hooks = not turn.depth and any(hook.event == "turn_end" for hook in turn.settings.hooks)
    if has_hooks or not await _close_at_once(runtime, turn):
        return TurnEnd("running", needs_wrapping_up=True)
    return await finish(runtime, turn_id)


async def _close_at_once(runtime: Runtime, turn: TurnRecord) -> bool:
    """Returns whether the turn has no open checkpoint now."""
    if not await recording.is_open(runtime, turn.id):
        return True
    if sandboxes.is_at_hand(runtime, turn, await sessions.get(runtime.db, turn.session_id)):
        with suppress(TimeoutError):
            await asyncio.wait_for(recording.close(runtime, turn), QUICK_SECONDS)
            return True
    return False


async def wrap_up(runtime: Runtime, turn_id: str) -> None:
    """The hooks come first, since what they change belongs to the turn."""
    turn = await runtime.turn(turn_id)
    progress = await turns.progress(runtime.db, turn_id)
    if progress.finished_at:
        return
    session = await sessions.get(runtime.db, turn.session_id)
    outcome = {"status": _final_status(progress), "reply": progress.reply, "error": progress.error}
    said = await user_hooks.at_end(runtime, turn, session, outcome)
    await recording.close(runtime, turn)
    for each in said:
        if each.text:
            await events.notice(runtime.db, turn_id, each.text if each.ok else f"A hook failed. {each.text}")


async def finish(runtime: Runtime, turn_id: str) -> TurnEnd:
    turn = await runtime.turn(turn_id)
    afterwards = []
    await runtime.meter.break_off(turn_id)
    async with runtime.db.transaction() as tx:
        progress = await turns.lock(tx, turn_id)
        if not progress.finished_at:
            status = _final_status(progress)
            if status != "completed" or turn.kind == "workflow":
                await _close_open_work(tx, turn_id)
            await usage.abandon(tx, turn_id)
            progress = await turns.finish(tx, turn_id, status)
            if collector.named(runtime):
                await traces_due.add(tx, turn_id)
            started = await hooks.gather(lambda each: _on_finish(each, runtime, tx, turn, progress))
            afterwards = [child for children in started for child in children]
        report = await turns.report(tx, turn_id)
    return TurnEnd(
        progress.status,
        progress.steps,
        report.usage["total_tokens"],
        afterwards,
        turn=turn_id,
        cost=report.usage["cost"],
        cause=cause_in(progress.error or "") if progress.status == "failed" else "",
    )


def _final_status(progress: TurnProgress) -> TurnStatus:
    if progress.reply is not None:
        return "completed"
    if progress.error:
        return "failed"
    return "cancelled"


async def _close_open_work(tx: Transaction, turn_id: str) -> None:
    await approvals.withdraw(tx, turn_id)
    for call in await calls.unfinished(tx, turn_id):
        unknown = " It had started, and may have taken effect." if "started" in call.notes else ""
        await calls.finish(tx, call, ok=False, output=f"[The turn was stopped before this call finished.{unknown}]")


async def _on_finish(
    each: TurnHooks, runtime: Runtime, tx: Transaction, turn: TurnRecord, outcome: TurnProgress
) -> list[Child]:
    async with tx.savepoint():
        return await each.on_finish(runtime, tx, turn, outcome)
