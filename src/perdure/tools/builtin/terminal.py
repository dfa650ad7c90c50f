"""The terminal toolset: commands, in the foreground and in the background."""

import shlex
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import PurePosixPath
from typing import Annotated, Literal, TypeVar

from pydantic import Field

from perdure.backends import rounds
from perdure.backends.runner import A_WHILE
from perdure.core.text import one_line
from perdure.store import calls, commands, reconciling
from perdure.tools import risk, shell
from perdure.tools.context import ToolContext
from perdure.tools.editing import freshness
from perdure.tools.isolation.parsing import parse
from perdure.tools.tool import Result, ToolError, tool

T = TypeVar("T")

MAX_COMMAND_CHARACTERS = 500_000
# Small models drop the "./" before a program's name, even when told the exact command.
_WITH_DIRECTORY_ON_PATH = "case $PATH in *:.) ;; *) PATH=$PATH:. ;; esac; "
_TAIL_BYTES = 8000
_READ_AT_ONCE = 20_000


async def approve_command(ctx: ToolContext, command: str, workdir: str = "") -> None:
    if len(command) > MAX_COMMAND_CHARACTERS:
        raise ToolError(f"A command may have {MAX_COMMAND_CHARACTERS:,} characters. Write a script to a file instead.")
    runner = await ctx.runner()
    workspace = runner.place.workspace
    guarded = None if runner.sandbox.isolated else workspace
    reason = await _read(ctx, command, partial(risk.of_command, workspace=guarded, directory=workdir))
    if not reason:
        return
    if workdir in ("", workspace):
        await ctx.require_approval(command, reason)
        return
    # The allowlist was written with the workspace in mind, so it covers the command nowhere else.
    allowed = risk.allowlisted(command, ctx.turn.settings.approvals.allow)
    if not (allowed and PurePosixPath(workdir).is_relative_to(workspace)):
        await ctx.require_approval(f"cd {shlex.quote(workdir)} && {command}", reason)


async def _read(ctx: ToolContext, command: str, reader: Callable[[str], T]) -> T:
    """The longest commands take seconds to read."""
    if len(command) > _READ_AT_ONCE:
        return await parse(ctx.runtime, "the command", reader, command)
    return reader(command)


async def _fix_workdir(ctx: ToolContext, given: str) -> str:
    """The folder's absolute path. It is looked up once, since the command itself may move or remove the folder."""
    if "workdir" in ctx.call.notes:
        return str(ctx.call.notes["workdir"])
    if not given or (ctx.call.is_legacy and await commands.find(ctx.runtime.db, ctx.call.id)):
        return ""
    files = await ctx.files()
    return str(await ctx.remember("workdir", await files.locate_folder(given)))


@tool("terminal", "resume", core=True, lean="Run a shell command.", sandbox=True, timeout=None)
async def terminal(
    ctx: ToolContext,
    command: str,
    timeout: Annotated[float | None, "Seconds."] = None,
    background: Annotated[bool, "Return at once with an id for the process tool."] = False,
    workdir: Annotated[str, "The directory for this call only."] = "",
    pty: Annotated[bool, "Not supported."] = False,
) -> str | Result:
    """Run a shell command. The directory and exported variables persist between calls."""
    workdir = await _fix_workdir(ctx, workdir)
    await approve_command(ctx, command, workdir)
    if pty:  # published skills ask for one, and most of their commands do without
        ctx.notices.append("There is no pseudo-terminal, so the command ran without one.")
    if not background:
        limit = timeout if timeout and timeout > 0 else ctx.turn.settings.agent.command_timeout
        line = _WITH_DIRECTORY_ON_PATH + command if ctx.turn.settings.model.is_small else command
        async with freshness.own_changes(ctx, await _read(ctx, command, risk.written_by_command)):
            return (await shell.run(ctx, line, limit, workdir)).result()
    progress, launched = await shell.launch(ctx, command, background=True, workdir=workdir)
    output = progress.output[-_TAIL_BYTES:].decode(errors="replace")
    if progress.over:
        await commands.finish(ctx.runtime.db, ctx.call.id, progress.state, progress.exit_code, progress.is_large)
        if ctx.in_script:
            output = await shell.whole_output(await ctx.runner(), launched.claim, progress)
        return shell.Finished(progress.state, progress.exit_code, output).result()
    await reconciling.request(ctx.runtime.db)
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
    runner = await ctx.runner()
    db = ctx.runtime.db
    if action == "list":
        lines = []
        for row in await commands.in_background(db, ctx.session.id):
            state = row.state if row.finished else (await runner.poll(row.claim, most=0)).state
            lines.append(f"{row.id}  {'lost' if state == 'absent' else state}  {one_line(row.command)}")
        return "\n".join(lines) or "No background commands."
    row = await commands.get(db, ctx.session.id, session_id)
    claim = row.claim
    # The output of a command that has ended outlasts a hibernation.
    if row.instance != runner.place.instance and not (row.finished and (await runner.poll(claim, most=0)).over):
        await commands.finish(db, session_id, "lost", None)
        return shell.Finished(row.state if row.finished else "lost", row.exit_code, row.tail).result()
    if action in ("write", "submit"):
        started_by = await calls.get(db, session_id)
        await approve_command(ctx, data, started_by.notes.get("workdir", ""))  # the process may be a shell
        await ctx.begin_once()
        if action == "submit":
            data += "\n"
        await runner.write(claim, data.encode())
        return "Sent."
    if action == "kill":
        progress = await runner.cancel(claim)
    else:
        progress = await runner.poll(claim, most=0)
    if action == "wait":
        deadline = await ctx.remember("deadline", time.time() + timeout)
        while not progress.over and time.time() < deadline:
            progress = await rounds.poll(runner, runner.look(claim), A_WHILE)
    if ctx.in_script and action != "kill":
        text = await shell.whole_output(runner, claim, progress, offset)
        if action == "log":
            if progress.over:
                await commands.finish(db, session_id, progress.state, progress.exit_code, progress.is_large)
            return Result(text, details={"state": progress.state, "exit_code": progress.exit_code})
    else:
        start = offset if action == "log" else max(0, progress.size - _TAIL_BYTES)
        output = (await runner.poll(claim, start, _TAIL_BYTES * 2)).output
        text = f"[Bytes {start} to {start + len(output)} of {progress.size}.]\n{output.decode(errors='replace')}"
    if not progress.over:
        return f"{text}\n[Still running, {row.age:.0f} s after its start.]"
    await commands.finish(db, session_id, progress.state, progress.exit_code, progress.is_large)
    if action == "kill":
        return f"{text}\n[No longer running.]"
    result = shell.Finished(progress.state, progress.exit_code, text).result()
    if result.ok:
        return replace(result, text=f"{result.text}\n[Exit code 0.]")
    return result
