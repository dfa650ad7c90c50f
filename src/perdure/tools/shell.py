"""Runs a tool call's command exactly once, and follows it to its end."""

import time
from dataclasses import dataclass
from datetime import timedelta

from perdure.backends import rounds
from perdure.backends import runner as waits
from perdure.backends.runner import CHUNK_BYTES, Progress, Runner
from perdure.store import commands, events
from perdure.store.commands import CommandRecord
from perdure.tools import paging
from perdure.tools.context import ToolContext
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

    def result(self) -> Result:
        ending = _ENDINGS.get(self.state)
        if not ending and self.exit_code:
            ending = f"Exit code {self.exit_code}."
        if ending:
            text = f"{self.output.rstrip()}\n[{ending}]".lstrip("\n")
        else:
            text = self.output or "[No output.]"
        return Result(text, self.exit_code == 0, {"state": self.state, "exit_code": self.exit_code})


async def launch(
    ctx: ToolContext, command: str, background: bool = False, workdir: str = ""
) -> tuple[Progress, CommandRecord]:
    """Start the call's command unless it was started before."""
    runner = await ctx.runner()
    launched = await commands.record(ctx.runtime.db, ctx.ref, ctx.call, command, runner.place.instance, background)
    if launched.instance != runner.place.instance:
        return Progress("lost", None, 0, b""), launched
    may_be_tidied = launched.age > timedelta(days=waits.CLAIM_DAYS).total_seconds()
    if may_be_tidied and (await runner.poll(launched.claim, most=0)).state == "absent":  # as after an old backup
        return Progress("lost", None, 0, b""), launched
    return await runner.start(launched.claim, command, ctx.turn.environment, background, workdir), launched


async def run(ctx: ToolContext, command: str, timeout: float, workdir: str = "") -> Finished:
    """Run a command in the session's shell. A retry attaches to it; only a stop or its timeout kills it."""
    runner = await ctx.runner()
    progress, launched = await launch(ctx, command, workdir=workdir)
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
    if command.instance != runner.place.instance:
        return Finished("lost", None, "")
    name = command.claim
    progress = await runner.cancel(name)
    return Finished(progress.state, progress.exit_code, await collect(runner, name, progress.size), progress.is_large)
