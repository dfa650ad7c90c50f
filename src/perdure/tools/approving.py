"""Decides whether a command or a script must wait for the user, given what its sandbox makes harmless."""

import posixpath
import re
import shlex
from collections.abc import Callable
from dataclasses import replace

from perdure.backends.files import Files
from perdure.backends.sandbox import SandboxError, SandboxUnavailableError
from perdure.core.text import one_line
from perdure.store import commands
from perdure.tools import confined_risks, risk
from perdure.tools.context import ToolContext
from perdure.tools.isolation.parsing import parse
from perdure.tools.risk.effects import Change, Effects, Surroundings
from perdure.tools.risk.paths import UNKNOWN, is_outside, is_within
from perdure.tools.tool import ToolError

Reader = Callable[[str, Surroundings], Effects]

MAX_COMMAND_CHARACTERS = 500_000
_READ_AT_ONCE = 5000
_MOST_LOOKED_UP = 12  # paths of one command, for the links in them
_WHERE = 'printf "%s\\0%s" "$here" "$HOME"'
_TIMES = 'IFS=; set -- $1; for each; do [ -d "$each" ] || date -r "$each" +%s.%N; done 2>/dev/null | head -n 100'
_ANY_EXISTS = 'for each; do [ ! -e "$each" ] || exit 0; done; exit 1'


async def approve_command(ctx: ToolContext, command: str, workdir: str = "") -> Effects:
    """Return once the command may run."""
    if len(command) > MAX_COMMAND_CHARACTERS:
        raise ToolError(f"A command may have {MAX_COMMAND_CHARACTERS:,} characters. Write a script to a file instead.")
    workspace = (await ctx.runner()).place.workspace
    effects, directory = await _read(ctx, risk.read_command, command, workdir)
    reason = await _reason(ctx, effects)
    if not reason:
        return effects
    # The allowlist was written with the workspace in mind, so it covers the command nowhere else.
    is_inside = is_within(directory, workspace)
    if is_inside and (workdir in ("", workspace) or risk.allowlisted(command, ctx.turn.settings.approvals.allow)):
        await ctx.require_approval(command, reason)
    else:
        await ctx.require_approval(f"cd {shlex.quote(directory)} && {command}", reason)
    return effects


async def approve_python(ctx: ToolContext, code: str) -> None:
    effects, _ = await _read(ctx, risk.read_python, code, "")
    if reason := await _reason(ctx, effects):
        await ctx.require_approval(code, reason)


async def approve_leaving(ctx: ToolContext, command: str, workdir: str, why: str) -> Effects:
    """For a command that is to run outside the confinement. No pattern that was written for another covers it."""
    if ctx.turn.settings.backend(ctx.turn.backend).model_dump().get("outside") == "never":
        raise ToolError("The user lets no command run outside the confinement. Nothing was done.")
    subject = f"(outside) cd {shlex.quote(workdir)} && {command}"
    await ctx.require_approval(subject, f"runs outside the confinement, as you. The agent says: {one_line(why, 300)}")
    effects, _ = await _read(ctx, risk.read_command, command, workdir)
    return effects


async def _surroundings(ctx: ToolContext) -> Surroundings:
    """Where the session's shell stands now."""
    files = await ctx.files()
    done = await files.sh_anywhere(_WHERE)
    directory, _, home = done.stdout.decode(errors="replace").rpartition("\n")[2].partition("\0")
    home = files.runner.sandbox.environment(ctx.turn.environment).get("HOME", home)
    return Surroundings(directory or files.runner.place.workspace, home or "/~", str(ctx.runtime.home.path))


async def _read(ctx: ToolContext, reader: Reader, text: str, workdir: str) -> tuple[Effects, str]:
    """The sandbox is asked where the shell stands only if that matters."""
    around = Surroundings(workdir or (await ctx.runner()).place.workspace, perdure_home=str(ctx.runtime.home.path))
    effects = await _parsed(ctx, reader, text, around)
    if effects.uses_paths or effects.risks:
        found = await _surroundings(ctx)
        around = replace(found, directory=workdir or found.directory)
        effects = await _parsed(ctx, reader, text, around)
    return effects, around.directory


async def _parsed(ctx: ToolContext, reader: Reader, text: str, around: Surroundings) -> Effects:
    if len(text) > _READ_AT_ONCE:
        return await parse(ctx.runtime, "the command", reader, text, around)
    return reader(text, around)


async def _reason(ctx: ToolContext, effects: Effects) -> str:
    if ctx.turn.profile.risky == "allow" or not (effects.risks or effects.changes):
        return ""
    files = await ctx.files()
    reason = await _first_reason(ctx, files, effects)
    # Once it has started, it may itself have moved the shell or made the files that now look at risk.
    if reason and await commands.find(ctx.runtime.db, ctx.call.id):
        return ""
    return reason


async def _first_reason(ctx: ToolContext, files: Files, effects: Effects) -> str:
    is_confined = files.runner.sandbox.confined
    for each in sorted(effects.risks, key=lambda each: each.reach != "perdure"):
        if each.only_if_there and (await files.sh_anywhere(_ANY_EXISTS, *each.paths[:100])).code:
            continue
        if not is_confined:
            return each.reason
        if reason := await confined_risks.remaining_reason(ctx, each):
            return reason
    if is_confined or files.runner.sandbox.isolated:
        return ""
    return await _change_outside(ctx, files, effects.changes)


async def _change_outside(ctx: ToolContext, files: Files, changes: list[Change]) -> str:
    workspace = files.runner.place.workspace
    home = str(ctx.runtime.home.path)
    for number, change in enumerate(dict.fromkeys(changes)):
        if change.path == UNKNOWN:
            return change.reason
        if number < _MOST_LOOKED_UP and not change.path.startswith("/dev/"):
            change = replace(change, path=await _through_links(files, change))
        if is_within(change.path, home) and not (is_within(workspace, home) and is_within(change.path, workspace)):
            return "changes Perdure's own settings or data"
        if is_outside(change.path, workspace):
            return change.reason
        # Scratch space is free, but what was there before the session is somebody else's.
        is_scratch = not is_within(change.path, workspace)
        if (
            is_scratch
            and change.removes
            and number < _MOST_LOOKED_UP
            and await _predates_session(ctx, files, change.path)
        ):
            return change.reason
    return ""


async def _through_links(files: Files, change: Change) -> str:
    """A path in the workspace begins with the workspace's usual name."""
    folder, name = change.path, ""
    if change.removes and not change.named.endswith("/"):
        folder, name = posixpath.split(change.path)
    try:
        return posixpath.join(await files.usual_name(folder), name).rstrip("/") or "/"
    except SandboxUnavailableError:
        raise
    except SandboxError:
        return change.path


async def _predates_session(ctx: ToolContext, files: Files, pattern: str) -> bool:
    times = (await files.sh_anywhere(_TIMES, pattern)).stdout.decode(errors="replace")
    return any(float(time) < ctx.session.created_at.timestamp() for time in re.findall(r"\d+(?:\.\d+)?", times))
