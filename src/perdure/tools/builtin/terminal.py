"""The terminal toolset: commands, in the foreground and in the background."""

import re
import time
from dataclasses import replace
from typing import Annotated, Literal

from pydantic import Field

from perdure.backends import confinement, rounds
from perdure.backends.runner import A_WHILE, Progress, Runner
from perdure.core.text import one_line
from perdure.store import calls, commands, reconciling
from perdure.store.commands import CommandRecord
from perdure.tools import shell
from perdure.tools.approving import approve_command, approve_leaving
from perdure.tools.context import ToolContext
from perdure.tools.editing import freshness
from perdure.tools.risk.effects import Effects
from perdure.tools.terminal_text import plain
from perdure.tools.tool import Result, tool

# Small models drop the "./" before a program's name, even when told the exact command.
_WITH_DIRECTORY_ON_PATH = "case $PATH in *:.) ;; *) PATH=$PATH:. ;; esac; "
_TAIL_BYTES = 8000
_TYPING_WAIT = ("0.1", "0.4")
# How a command fails at the confinement's edge.
_STOPPED_BY_CONFINEMENT = re.compile(
    r"Read-only file system|EROFS|no new privileges|sudo: |docker\.sock|Permission denied \(publickey|Host key verif"
    r"|could not read Username"
)
_STOPPED_BY_NO_NETWORK = re.compile(
    r"Network is unreachable|in name resolution|Could not resolve|EAI_AGAIN|dns error|versions: none"
)


async def _fix_workdir(ctx: ToolContext, given: str) -> str:
    """The folder's absolute path. It is looked up once, since the command itself may move or remove the folder."""
    if "workdir" in ctx.call.notes:
        return str(ctx.call.notes["workdir"])
    if not given or (ctx.call.is_legacy and await commands.find(ctx.runtime.db, ctx.call.id)):
        return ""
    files = await ctx.files()
    return str(await ctx.remember("workdir", await files.locate_folder(given)))


async def _approve(ctx: ToolContext, command: str, workdir: str, outside: str) -> tuple[shell.Manner, Effects]:
    is_leaving = bool(outside) and (await ctx.runner()).sandbox.confined
    if is_leaving:
        workdir = await _fix_workdir(ctx, workdir or ".")
        effects = await approve_leaving(ctx, command, workdir, outside)
    else:
        workdir = await _fix_workdir(ctx, workdir)
        effects = await approve_command(ctx, command, workdir)
    over_perdure = any(each.reach == "perdure" for each in effects.risks)
    return shell.Manner(workdir, is_leaving, only_reads=not effects.may_write, over_perdure=over_perdure), effects


@tool("terminal", "resume", core=True, lean="Run a shell command.", sandbox=True, timeout=None)
async def terminal(
    ctx: ToolContext,
    command: Annotated[str, "For bash, or else sh."],
    timeout: Annotated[float | None, "Seconds. Left out, usually an hour."] = None,
    background: Annotated[bool, "Return at once with an id for the process tool."] = False,
    workdir: Annotated[str, "The directory for this call only."] = "",
    pty: Annotated[bool, "Give it a terminal; its cd and variables do not last. To type, add background."] = False,
    outside: Annotated[str, "If commands are confined: why this one must run outside. The user is asked."] = "",
) -> str | Result:
    """Run a shell command. The directory and variables persist between calls."""
    manner, effects = await _approve(ctx, command, workdir, outside)
    manner = replace(manner, pty=pty)
    runner = await shell.runner_for(ctx, manner)
    if not background:
        limit = timeout if timeout and timeout > 0 else ctx.turn.settings.agent.command_timeout
        line = _WITH_DIRECTORY_ON_PATH + command if ctx.turn.settings.model.is_small else command
        async with freshness.own_changes(ctx, effects.written):
            finished = await shell.run(ctx, line, limit, manner)
        _explain_confinement(ctx, runner, finished.output)
        return finished.result(exact=ctx.in_script)
    progress, launched = await shell.launch(ctx, command, manner, background=True)
    output = progress.output[-_TAIL_BYTES:].decode(errors="replace")
    if progress.over:
        await commands.finish(ctx.runtime.db, ctx.call.id, progress.state, progress.exit_code, progress.is_large)
        if ctx.in_script:
            output = await shell.whole_output(runner, launched.claim, progress)
        else:
            output = await shell.collect(runner, launched.claim, progress.size)
        _explain_confinement(ctx, runner, output)
        return shell.Finished(progress.state, progress.exit_code, output).result(exact=ctx.in_script)
    await reconciling.request(ctx.runtime.db)
    return f"Started in the background with id {ctx.call.id}.\n{plain(output)}\n[You will get a message when it ends.]"


def _explain_confinement(ctx: ToolContext, runner: Runner, output: str) -> None:
    if not runner.sandbox.confined:
        return
    settings = runner.sandbox.spec.settings
    end = output[-_TAIL_BYTES:]
    if _STOPPED_BY_CONFINEMENT.search(end) or (not settings.network and _STOPPED_BY_NO_NETWORK.search(end)):
        ctx.notices.append(f"The confinement may be the cause. {confinement.described(settings)}")


@tool("terminal", "once", core=True, sandbox=True, timeout=None)
async def process(
    ctx: ToolContext,
    action: Annotated[
        Literal["list", "poll", "log", "wait", "kill", "write", "submit"],
        "poll shows the latest output. write types data; submit adds Enter.",
    ],
    session_id: Annotated[str, "The process's id."] = "",
    data: Annotated[str, "What to type. With a pty, \\u0003 is Ctrl-C."] = "",
    offset: Annotated[int, Field(ge=0), "For log, in bytes."] = 0,
    timeout: Annotated[float, "For wait, in seconds."] = 600,
) -> str | Result:
    """Manage background commands."""
    if action == "list":
        return await _listed(ctx)
    db = ctx.runtime.db
    row = await commands.get(db, ctx.session.id, session_id)
    runner = await (await ctx.runner()).holding(row.instance)
    claim = row.claim
    # The output of a command that has ended outlasts a hibernation.
    if row.instance != runner.place.instance and not (row.finished and (await runner.poll(claim, most=0)).over):
        await commands.finish(db, session_id, "lost", None)
        return shell.Finished(row.state if row.finished else "lost", row.exit_code, row.tail).result()
    if action in ("write", "submit"):
        return await _type(ctx, runner, row, f"{data}\n" if action == "submit" else data)
    if action == "kill":
        progress = await runner.cancel(claim)
    else:
        progress = await runner.poll(claim, most=0)
    if action == "wait":
        await ctx.before_change()  # what it changes meanwhile is this turn's work
        deadline = await ctx.remember("deadline", time.time() + timeout)
        while not progress.over and time.time() < deadline:
            progress = await rounds.poll(runner, runner.look(claim), A_WHILE)
    if progress.over:
        await commands.finish(db, session_id, progress.state, progress.exit_code, progress.is_large)

    if ctx.in_script and action != "kill":
        text = await shell.whole_output(runner, claim, progress, offset)
        if action == "log":
            return Result(text, details={"state": progress.state, "exit_code": progress.exit_code})
    else:
        text = await _part(runner, claim, progress, offset if action == "log" else max(0, progress.size - _TAIL_BYTES))
    if not progress.over:
        return f"{text}\n[Still running, {row.age:.0f} s after its start.]"
    if action == "kill":
        return f"{text}\n[No longer running.]"
    result = shell.Finished(progress.state, progress.exit_code, text).result(exact=True)
    if result.ok:
        return replace(result, text=f"{result.text}\n[Exit code 0.]")
    return result


async def _listed(ctx: ToolContext) -> str:
    lines = []
    for row in await commands.in_background(ctx.runtime.db, ctx.session.id):
        runner = await (await ctx.runner()).holding(row.instance)
        state = row.state if row.finished else (await runner.poll(row.claim, most=0)).state
        lines.append(f"{row.id}  {'lost' if state == 'absent' else state}  {one_line(row.command)}")
    return "\n".join(lines) or "No background commands."


async def _part(runner: Runner, claim: str, progress: Progress, start: int) -> str:
    output = (await runner.poll(claim, start, _TAIL_BYTES * 2)).output
    end = start + len(output)
    heading = f"Bytes {start} to {end} of {max(end, progress.size)}."
    if end < progress.size:
        heading += f" The action log with offset {end} reads on."
    elif start:
        heading += " The action log reads earlier ones."
    return f"[{heading}]\n{plain(output.decode(errors='replace'))}"


async def _type(ctx: ToolContext, runner: Runner, row: CommandRecord, data: str) -> str:
    """Returns what the program says to it at once."""
    workdir = (await calls.get(ctx.runtime.db, row.id)).notes.get("workdir", "")
    # The program may be a shell.
    if runner.place != (await ctx.runner()).place:
        await ctx.require_approval(f"(outside) {data}", f"types into {one_line(row.command)}, outside the confinement")
    else:
        await approve_command(ctx, data.removesuffix("\n"), workdir)
    await ctx.before_change()
    size = (await runner.poll(row.claim, most=0)).size
    await ctx.begin_once()
    await runner.write(row.claim, data.encode())
    if ctx.in_script:
        return "Sent."
    answer = await runner.poll(row.claim, size, _TAIL_BYTES, _TYPING_WAIT)
    if not answer.output:
        return "Sent."
    return f"Sent. Since then:\n{await _part(runner, row.claim, answer, size)}"
