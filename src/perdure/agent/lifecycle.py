"""The start and the end of a turn."""

from perdure import sandboxes
from perdure.activities.adapter import adapter
from perdure.agent import hooks
from perdure.backends.sandbox import SandboxError
from perdure.core import requests as r
from perdure.core.text import clip
from perdure.llm.transcript import result_limit
from perdure.runtime.process import Runtime
from perdure.store import approvals, calls, commands, events, sessions, turns, usage
from perdure.store.database import Row, Transaction
from perdure.tools import shell

# Starts without a step in between. A turn that keeps failing for a fault of Perdure's own must end, and say so.
_MOST_RESTARTS = 20


@adapter(r.NEXT_TURN)
async def next_turn(runtime: Runtime, session_id: str) -> r.Children:
    waiting = [row for row in await turns.unfinished(runtime.db, session_id) if not row["fanout"]]
    return r.Children(
        [
            r.Child(r.TURN, row["id"], f"{row['kind']} turn {row['number']}", session_id, row["kind"])
            for row in waiting[:1]
        ]
    )


@adapter(r.BEGIN_TURN)
async def begin_turn(runtime: Runtime, turn_id: str) -> r.TurnState:
    turn = await runtime.turn(turn_id)
    row = await turns.begin(runtime.db, turn_id)
    if stuck := row["restarts"] > _MOST_RESTARTS and not row["finished_at"]:
        await turns.change(runtime.db, turn_id, error="The turn keeps failing to start. See `perdure logs worker`.")
    host = (await sessions.get(runtime.db, turn.session_id)).host if sandboxes.host_bound(turn) else ""
    over = bool(stuck or row["stopping"] or row["finished_at"])
    scripts = bool(turn.profile.setup), bool(turn.profile.check)
    return r.TurnState(r.TurnRef(turn_id, row["epoch"]), row["steps"], over, host, *scripts)


@adapter(r.CHECK_STOP)
async def check_stop(runtime: Runtime, ref: r.TurnRef) -> bool:
    row = await turns.progress(runtime.db, ref.turn)
    return bool(row["stopping"] or row["finished_at"])


@adapter(r.REPORT_HOST_AWAY)
async def report_host_away(runtime: Runtime, ref: r.TurnRef) -> bool:
    session = await sessions.get(runtime.db, (await runtime.turn(ref.turn)).session_id)
    text = f"Waiting for {session.host}, which has this session's sandbox. The turn goes on when a worker runs there."
    await events.notice(runtime.db, ref.turn, text)
    return True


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
            await commands.finish(tx, command["id"], ended.state, ended.exit_code)
            if call := open_calls.get(command["id"]):
                result = ended.result()
                text = runtime.secrets.redact(result.text)
                shown = clip(text, result_limit(turn.settings.model))
                await calls.finish(tx, call, ok=result.ok, output=text, shown=shown, details=result.details)
    return len(running)


HALT_COMMANDS = adapter(r.HALT_COMMANDS)(halt_commands)


@adapter(r.FINISH_TURN)
async def finish_turn(runtime: Runtime, turn_id: str) -> r.TurnEnd:
    turn = await runtime.turn(turn_id)
    afterwards = []
    await runtime.meter.break_off(turn_id)
    async with runtime.db.transaction() as tx:
        row = await turns.lock(tx, turn_id)
        if not row["finished_at"]:
            status = "completed" if row["reply"] is not None else "failed" if row["error"] else "cancelled"
            if status != "completed":
                await _close_open_work(tx, turn_id)
            await usage.abandon(tx, turn_id)
            row = await turns.finish(tx, turn_id, status)
            started = await hooks.gather(lambda each: _on_finish(each, runtime, tx, turn, row))
            afterwards = [child for children in started for child in children]
        used = await turns.report(tx, turn_id)
    return r.TurnEnd(row["status"], row["steps"], used["prompt_tokens"] + used["completion_tokens"], afterwards)


async def _close_open_work(tx: Transaction, turn_id: str) -> None:
    await approvals.withdraw(tx, turn_id)
    for call in await calls.unfinished(tx, turn_id):
        unknown = " It had started, and may have taken effect." if "started" in call.notes else ""
        await calls.finish(tx, call, ok=False, output=f"[The turn was stopped before this call finished.{unknown}]")


async def _on_finish(
    each: hooks.TurnHooks, runtime: Runtime, tx: Transaction, turn: turns.TurnRecord, row: Row
) -> list[r.Child]:
    if type(each).on_finish is hooks.TurnHooks.on_finish:
        return []
    async with tx.savepoint():
        return await each.on_finish(runtime, tx, turn, row)
