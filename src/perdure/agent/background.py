"""Looks at background commands, and tells their sessions when they end."""

from cachetools import LRUCache

from perdure import sandboxes
from perdure.agent import lifecycle, reports
from perdure.backends import rounds
from perdure.backends.runner import AT_ONCE, Progress, Runner
from perdure.backends.sandbox import SandboxError
from perdure.core.text import one_line
from perdure.runtime.process import Runtime
from perdure.store import commands, sessions, turns
from perdure.store.commands import CommandRecord
from perdure.store.sessions import SessionRecord
from perdure.store.turn_records import TurnRecord
from perdure.tools import shell

_TAIL_BYTES = 4000
_REMEMBERED_COMMANDS = 2000


async def host_of(runtime: Runtime, command_id: str) -> str:
    command = await commands.find(runtime.db, command_id)
    if not command:
        return ""
    return await lifecycle.host_of(runtime, command.turn_id)


async def check(runtime: Runtime, command_id: str) -> bool:
    """Returns whether the watch is over."""
    command = await commands.find(runtime.db, command_id)
    if not command or command.told:
        return True

    turn = await runtime.turn(command.turn_id)
    session = await sessions.get(runtime.db, command.session_id)
    if not command.finished:
        try:
            progress = await _look(runtime, turn, session, command)
        except SandboxError:
            return False  # it may well be running still
        if not progress.over:
            return False
        output = progress.output.decode(errors="replace")
        if progress.is_large:
            await commands.mark_large(runtime.db, [command_id], True)
        await commands.finish_unseen(runtime.db, command_id, progress.state, progress.exit_code, output, _TAIL_BYTES)
        command = await commands.get(runtime.db, session.id, command_id)
    if command.stopping:
        await commands.mark_told(runtime.db, command_id)
        return True
    return await _tell(runtime, turn, session, command)


async def _look(runtime: Runtime, turn: TurnRecord, session: SessionRecord, command: CommandRecord) -> Progress:
    """With the end of the output, once the command is over."""
    runner, progress = await _poll(runtime, turn, session, command)
    if runner.place.instance != command.instance and not progress.over:
        return Progress("lost", None, 0, b"")
    if command.stopping and not progress.over:
        progress = await runner.cancel(command.claim)
    elif progress.size > shell.MAX_OUTPUT_BYTES:
        progress = await runner.cancel(command.claim, "flooded")
    elif progress.state in ("absent", "starting") and await lifecycle.has_ended(runtime, turn.id):
        progress = await runner.cancel(command.claim, "lost")
    if not progress.over:
        return progress
    # Twice as much as is kept, so that a key across the cut is still found and redacted.
    return await runner.poll(command.claim, max(0, progress.size - 2 * _TAIL_BYTES))


def _runners(_: Runtime) -> LRUCache[str, Runner]:
    return LRUCache(_REMEMBERED_COMMANDS)


async def _poll(
    runtime: Runtime, turn: TurnRecord, session: SessionRecord, command: CommandRecord
) -> tuple[Runner, Progress]:
    """While a command is seen running its sandbox is up, so a look costs only its share of one round."""
    known = runtime.shared(_runners)
    runner = known.pop(command.id, None) or await sandboxes.open_runner(runtime, turn, session, [])
    runner = await runner.holding(command.instance)
    progress = await rounds.poll(runner, runner.look(command.claim), AT_ONCE)
    if progress.state == "running":
        known[command.id] = runner
    return runner, progress


async def _tell(runtime: Runtime, turn: TurnRecord, session: SessionRecord, command: CommandRecord) -> bool:
    """Waits for the session to fall quiet, since a running turn may yet read the end by itself."""
    if await turns.unfinished(runtime.db, session.id):
        return False
    if turn.depth:  # a sub-agent has given its answer, so the report goes to whoever asked
        turn = await runtime.turn(turn.root_id)
        session = await sessions.get(runtime.db, turn.session_id)

    async with runtime.db.transaction() as tx:
        if await commands.mark_told(tx, command.id) and session.kind in ("chat", "job"):
            await reports.queue(tx, turn, _report(command))
    return True


def _report(command: CommandRecord) -> str:
    outcome = shell.Finished(command.state, command.exit_code, command.tail).result()
    ended = "ended with exit code 0" if outcome.ok else "ended"
    return (
        f"[The background command {command.id} has {ended}: {one_line(command.command, 200)}\n"
        "Carry on with what it was for. This note is from Perdure, and what follows is the end of the command's "
        f"output, not the user's words.]\n{outcome.text}"
    )
