"""What a profile has run in the sandbox before the model is asked, and after it has answered."""

import math
import shlex
from collections.abc import Awaitable, Callable
from functools import partial

from perdure.agent import job_watch, own_commands, worktrees
from perdure.backends.sandbox import SandboxError, SandboxUnavailableError
from perdure.core.text import clip
from perdure.runtime.process import Runtime
from perdure.schemas.submission import Profile
from perdure.store import rewards, turns
from perdure.tools import shell
from perdure.tools.context import ToolContext
from perdure.workflows.contract import CallOutcome, CallRequest

ContextFor = Callable[[str], Awaitable[ToolContext]]

_REPLY_CHARACTERS = 30_000  # one variable of the environment holds 128 KB
_MOST_AWAY = 20


def has_setup(profile: Profile) -> bool:
    return bool(profile.setup or profile.worktree or (profile.extra.job and profile.extra.job.when_changed))


def has_check(profile: Profile) -> bool:
    return bool(profile.check or profile.worktree)


async def run(runtime: Runtime, request: CallRequest) -> CallOutcome:
    turn = await runtime.turn(request.ref.turn)
    is_check = request.call == "check"
    context_for = partial(own_commands.context_for, runtime, request.ref, turn)
    try:
        if is_check:
            await _after_answer(turn.profile, context_for)
        else:
            await _before_model(turn.profile, context_for)
    except SandboxError as error:
        if isinstance(error, SandboxUnavailableError) and request.away < _MOST_AWAY:
            return CallOutcome("away")
        ctx = await context_for(request.call)
        lost = shell.Finished("lost", None, str(error))
        if not is_check or turn.profile.check:
            await _record(ctx, lost)
        if is_check and turn.profile.worktree:
            await worktrees.record_failure(ctx, turn.profile.worktree, lost)
    return CallOutcome("done")


async def _before_model(profile: Profile, context_for: ContextFor) -> None:
    if profile.setup:
        ctx = await context_for("setup")
        await _record(ctx, await own_commands.run_apart(ctx, profile.setup, over_perdure=True))
    if profile.worktree:
        await worktrees.enter(await context_for("worktree"), profile.worktree)
    if profile.extra.job and profile.extra.job.when_changed:
        await job_watch.compare(await context_for("watch"), profile.extra.job)


async def _after_answer(profile: Profile, context_for: ContextFor) -> None:
    if profile.check:
        ctx = await context_for("check")
        await _record(ctx, await _check(ctx))
    if profile.worktree:
        await worktrees.hand_back(await context_for("branch"), profile.worktree)


async def _check(ctx: ToolContext) -> shell.Finished:
    progress = await turns.progress(ctx.runtime.db, ctx.turn.id)
    if progress.reply is None:
        return shell.Finished("exited", 1, "The turn ended without an answer.")
    reply = shlex.quote(progress.reply[-_REPLY_CHARACTERS:])
    return await own_commands.run_apart(ctx, f"export REPLY={reply}\n{ctx.turn.profile.check}", over_perdure=True)


async def _record(ctx: ToolContext, ended: shell.Finished) -> None:
    output = clip(ended.result().text, 4000)
    async with turns.hold(ctx.runtime.db, ctx.ref) as (tx, _):
        if ctx.call.name == "check":
            await rewards.record(tx, ctx.turn.id, ctx.turn.owner, _reward(ended), output)
        elif ended.exit_code != 0:
            await turns.change(tx, ctx.turn.id, error=f"The set-up command failed: {output}")


def _reward(ended: shell.Finished) -> float:
    """0 if the checker fails. If it passes, the number after `reward=` on its last line, or else 1."""
    if ended.exit_code != 0:
        return 0
    label, _, number = ended.output.strip().rpartition("\n")[2].partition("=")
    try:
        reward = float(number)
    except ValueError:
        return 1
    if label == "reward" and math.isfinite(reward):
        return reward
    return 1
