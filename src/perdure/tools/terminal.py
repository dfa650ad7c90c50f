"""The terminal toolset: commands, in the foreground and in the background."""

import asyncio
import time
from functools import partial
from typing import Annotated, Literal

from pydantic import Field

from perdure.backends.runner import A_WHILE
from perdure.core.text import one_line
from perdure.store import commands
from perdure.tools import risk, shell
from perdure.tools.context import ToolContext
from perdure.tools.tool import Result, ToolError, tool

MAX_COMMAND_CHARACTERS = 500_000
# Small models drop the "./" before a program's name, even when told the exact command.
_WITH_DIRECTORY_ON_PATH = "case $PATH in *:.) ;; *) PATH=$PATH:. ;; esac; "
_TAIL_BYTES = 8000
_JUDGED_AT_ONCE = 20_000


async def approve_command(ctx: ToolContext, command: str) -> None:
    if len(command) > MAX_COMMAND_CHARACTERS:
        raise ToolError(f"A command may have {MAX_COMMAND_CHARACTERS:,} characters. Write a script to a file instead.")
    runner = await ctx.runner()
    judge = partial(risk.of_command, command, None if runner.sandbox.isolated else runner.place.workspace)
    # The longest commands take seconds to read, and the worker's heartbeats must go on meanwhile.
    if reason := await asyncio.to_thread(judge) if len(command) > _JUDGED_AT_ONCE else judge():
        await ctx.require_approval(command, reason)


@tool("terminal", "resume", core=True, lean="Run a shell command.", sandbox=True, timeout=None)
async def terminal(
    ctx: ToolContext,
    command: str,
    timeout: Annotated[float | None, "Seconds."] = None,
    background: Annotated[bool, "Return at once with an id for the process tool."] = False,
) -> str | Result:
    """Run a shell command. The directory and exported variables persist between calls."""
    await approve_command(ctx, command)
    if not background:
        limit = timeout if timeout and timeout > 0 else ctx.turn.settings.agent.command_timeout
        line = _WITH_DIRECTORY_ON_PATH + command if ctx.turn.settings.model.is_small else command
        return (await shell.run(ctx, line, limit)).result()
    progress, _ = await shell.launch(ctx, command, background=True)
    output = progress.output[-_TAIL_BYTES:].decode(errors="replace")
    if progress.over:
        await commands.finish(ctx.runtime.db, ctx.call.id, progress.state, progress.exit_code)
        return shell.Finished(progress.state, progress.exit_code, output).result()
    await ctx.runtime.db.notify(commands.WATCH_TOPIC, {"id": ctx.call.id, "session_id": ctx.session.id})
    return f"Started in the background with id {ctx.call.id}.\n{output}\n[You will get a message when it ends.]"


@tool("terminal", "once", core=True, sandbox=True, timeout=None)
async def process(
    ctx: ToolContext,
    action: Literal["list", "poll", "log", "wait", "kill", "write", "submit"],
    session_id: Annotated[str, "The process's id."] = "",
    data: Annotated[str, "Input for write; submit adds a newline."] = "",
    offset: Annotated[int, Field(ge=0), "For log, in bytes."] = 0,
    timeout: Annotated[float, "For wait, in seconds."] = 600,
) -> str | Result:
    """Manage background commands."""
    runner, db = await ctx.runner(), ctx.runtime.db
    if action == "list":
        lines = []
        for row in await commands.in_background(db, ctx.session.id):
            state = row["state"] if row["finished_at"] else (await runner.poll(row["id"], most=0)).state
            lines.append(f"{row['id']}  {'lost' if state == 'absent' else state}  {one_line(row['command'])}")
        return "\n".join(lines) or "No background commands."
    row = await commands.get(db, ctx.session.id, session_id)
    # The output of a command that has ended outlasts a hibernation.
    if row["instance"] != runner.place.instance and not (
        row["finished_at"] and (await runner.poll(session_id, most=0)).over
    ):
        await commands.finish(db, session_id, "lost", None)
        return shell.Finished(row["state"] if row["finished_at"] else "lost", row["exit_code"], row["tail"]).result()
    if action in ("write", "submit"):
        await approve_command(ctx, data)  # the process may be a shell
        await ctx.begin_once()
        await runner.write(session_id, (data + "\n" * (action == "submit")).encode())
        return "Sent."
    progress = await (runner.cancel(session_id) if action == "kill" else runner.poll(session_id, most=0))
    if action == "wait":
        deadline = await ctx.remember("deadline", time.time() + timeout)
        while not progress.over and time.time() < deadline:
            progress = await runner.poll(session_id, most=0, wait=A_WHILE)
    start = offset if action == "log" else max(0, progress.size - _TAIL_BYTES)
    output = (await runner.poll(session_id, start, _TAIL_BYTES * 2)).output
    text = f"[Bytes {start} to {start + len(output)} of {progress.size}.]\n{output.decode(errors='replace')}"
    if not progress.over:
        return f"{text}\n[Still running, {row['age']:.0f} s after its start.]"
    await commands.finish(db, session_id, progress.state, progress.exit_code)
    if action == "kill":
        return f"{text}\n[No longer running.]"
    result = shell.Finished(progress.state, progress.exit_code, text).result()
    return Result(result.text + "\n[Exit code 0.]" * result.ok, result.ok, result.details)
