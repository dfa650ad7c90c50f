"""Runs a tool call's command exactly once, and follows it to its end."""

import time
from dataclasses import dataclass
from datetime import timedelta

from perdure.backends import rounds
from perdure.backends import runner as waits
from perdure.backends.runner import CHUNK_BYTES, Progress, Rights, Runner
from perdure.core.markers import NO_OUTPUT
from perdure.core.secrets import is_secret
from perdure.store import commands, events
from perdure.store.commands import CommandRecord
from perdure.tools import paging, pseudo_terminal
from perdure.tools.context import ToolContext
from perdure.tools.terminal_text import plain
from perdure.tools.tool import Result, ToolError

MAX_OUTPUT_BYTES = 2_000_000_000  # past this a command is killed, before it fills the disk
KEPT_BYTES = 4 * CHUNK_BYTES  # from each end of the output
_LIVE_CHARACTERS = 4000  # of each poll
_LAUNCH_SECONDS = 30
_ENDINGS = {
    "timeout": "Killed at its timeout. Give a longer timeout, or run it in the background.",
    "cancelled": "Stopped before it finished.",
    "flooded": f"Killed after it wrote more than {MAX_OUTPUT_BYTES:,} bytes of output.",
    "lost": "The command's process or its sandbox was lost, so the outcome is unknown. It was not run again.",
}


@dataclass(frozen=True)
class Finished:
    state: str
    exit_code: int | None
    output: str
    is_large: bool = False

    def result(self, exact: bool = False) -> Result:
        """A reader gets plain text, and a script the `exact` output."""
        output = self.output if exact else plain(self.output)
        ending = _ENDINGS.get(self.state)
        if not ending and self.exit_code:
            ending = f"Exit code {self.exit_code}."
        if ending:
            text = f"{output.rstrip()}\n[{ending}]".lstrip("\n")
        else:
            text = output or NO_OUTPUT
        return Result(text, self.exit_code == 0, {"state": self.state, "exit_code": self.exit_code})


@dataclass(frozen=True)
class Manner:
    """Where a command runs, and what it may do."""

    workdir: str = ""
    outside: bool = False  # of the confinement
    pty: bool = False
    only_reads: bool = False
    over_perdure: bool = False  # whether the user has let it give orders to Perdure


_USUAL = Manner()


async def runner_for(ctx: ToolContext, manner: Manner) -> Runner:
    runner = await ctx.runner()
    return await runner.outside() if manner.outside else runner


async def launch(
    ctx: ToolContext, command: str, manner: Manner = _USUAL, background: bool = False
) -> tuple[Progress, CommandRecord]:
    """Start the call's command unless it was started before."""
    runner = await runner_for(ctx, manner)
    if not manner.only_reads:
        await ctx.before_change()
    launched = await commands.record(ctx.runtime.db, ctx.ref, ctx.call, command, runner.place.instance, background)
    if launched.instance != runner.place.instance:
        return Progress("lost", None, 0, b""), launched
    may_be_tidied = launched.age > timedelta(days=waits.CLAIM_DAYS).total_seconds()
    if may_be_tidied and (await runner.poll(launched.claim, most=0)).state == "absent":  # as after an old backup
        return Progress("lost", None, 0, b""), launched
    if manner.pty:
        command = pseudo_terminal.around(command)
    rights = Rights(_named_secrets(ctx, runner), manner.over_perdure or ctx.turn.profile.risky == "allow")
    progress = await runner.start(launched.claim, command, ctx.turn.environment, background, manner.workdir, rights)
    return progress, launched


def _named_secrets(ctx: ToolContext, runner: Runner) -> dict[str, str]:
    """A wildcard in agent.pass_env never covers one. They are in no row, so each command gets them anew."""
    if runner.sandbox.spec.settings.kind != "local":
        return {}
    names = [name for name in ctx.turn.settings.agent.pass_env if name.isidentifier()]
    values = {name: ctx.runtime.secrets.get(name) or "" for name in names}
    return {name: value for name, value in values.items() if value and is_secret(name, value)}


async def run(ctx: ToolContext, command: str, timeout: float, manner: Manner = _USUAL) -> Finished:
    """Run a command in the session's shell. A retry attaches to it; only a stop or its timeout kills it."""
    runner = await runner_for(ctx, manner)
    progress, launched = await launch(ctx, command, manner)
    name = launched.claim
    attached = time.monotonic()
    seen = 0
    ran = False
    while not progress.over:
        if progress.output:
            text = ctx.runtime.secrets.redact(progress.output.decode(errors="replace"))[-_LIVE_CHARACTERS:]
            await events.live(ctx.runtime.db, ctx.turn.id, "output", text, seen, call=ctx.call.id)
        seen = max(progress.size, seen + len(progress.output))
        ran = ran or progress.state == "running"
        waited = time.monotonic() - attached
        if launched.age + waited > timeout:
            progress = await runner.cancel(name, "timeout")
        elif progress.size > MAX_OUTPUT_BYTES:
            progress = await runner.cancel(name, "flooded")
        elif progress.state != "running" and (ran or waited > _LAUNCH_SECONDS):
            progress = await runner.cancel(name, "lost")
        else:
            pause = waits.A_MOMENT if progress.output or waited < 5 else waits.A_WHILE
            progress = await rounds.poll(runner, runner.look(name, seen, 65536), pause)
    await commands.finish(ctx.runtime.db, ctx.call.id, progress.state, progress.exit_code, progress.is_large)
    if not seen and len(progress.output) >= progress.size:
        output = progress.output.decode(errors="replace")
    elif ctx.in_script:
        output = await whole_output(runner, name, progress)
    else:
        output = await collect(runner, name, progress.size)
    return Finished(progress.state, progress.exit_code, output)


async def whole_output(runner: Runner, name: str, progress: Progress, offset: int = 0) -> str:
    """A command's output for a script, which must not take a part for the whole."""
    if progress.size - offset > paging.SCRIPT_BYTES:
        ending = progress.state if progress.exit_code is None else f"exit code {progress.exit_code}"
        raise ToolError(
            f"The command ran ({ending}), but wrote more than the {paging.SCRIPT_BYTES:,} bytes that a script may get. "
            f"For this turn, its output is in {runner.output_file(name)}."
        )
    return await _read(runner, name, offset, progress.size)


async def _read(runner: Runner, name: str, start: int, end: int) -> str:
    offsets = range(start, end, CHUNK_BYTES)
    chunks = [(await runner.poll(name, at, min(CHUNK_BYTES, end - at))).output for at in offsets]
    return b"".join(chunks).decode(errors="replace")


async def collect(runner: Runner, name: str, size: int) -> str:
    """A command's output: all of it, or both ends of a huge one."""
    if size <= 2 * KEPT_BYTES:
        return await _read(runner, name, 0, size)
    head = await _read(runner, name, 0, KEPT_BYTES)
    tail = await _read(runner, name, size - KEPT_BYTES, size)
    missing = f"{size - 2 * KEPT_BYTES:,} bytes"
    # Said last, since the model is shown only the ends of this.
    where = f"[{missing} of the middle were not kept. For this turn, all the output is in {runner.output_file(name)}.]"
    return f"{head}\n[… {missing} …]\n{tail.rstrip()}\n{where}"


async def halt(runner: Runner, command: CommandRecord) -> Finished:
    """Kill a command, or keep it from ever starting, and return what it wrote."""
    runner = await runner.holding(command.instance)
    if command.instance != runner.place.instance:
        return Finished("lost", None, "")
    name = command.claim
    progress = await runner.cancel(name)
    return Finished(progress.state, progress.exit_code, await collect(runner, name, progress.size), progress.is_large)
