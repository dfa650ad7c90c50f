"""A profile's own commands: `setup` before the model is asked, and `check` after it has answered."""

import math
import shlex
from dataclasses import replace

from perdure.backends.sandbox import SandboxError, SandboxUnavailableError
from perdure.core import ids
from perdure.core.text import clip
from perdure.runtime.process import Runtime
from perdure.store import commands, rewards, sessions, turns
from perdure.store.calls import ToolCall
from perdure.store.turn_records import TurnRecord
from perdure.tools import shell
from perdure.tools.context import ToolContext
from perdure.workflows.contract import CallOutcome, CallRequest

TIMEOUT_SECONDS = 1800
_REPLY_CHARACTERS = 30_000  # one variable of the environment holds 128 KB
_MOST_AWAY = 20


async def run(runtime: Runtime, request: CallRequest) -> CallOutcome:
    turn = await runtime.turn(request.ref.turn)
    is_check = request.call == "check"
    try:
        if is_check:
            ended = await _check(runtime, request, turn)
        else:
            ended = await _run(runtime, request, turn, turn.profile.setup)
    except SandboxError as error:
        if isinstance(error, SandboxUnavailableError) and request.away < _MOST_AWAY:
            return CallOutcome("away")
        ended = shell.Finished("lost", None, str(error))

    output = clip(ended.result().text, 4000)
    async with turns.hold(runtime.db, request.ref) as (tx, _):
        if is_check:
            await rewards.record(tx, turn.id, turn.owner, _reward(ended), output)
        elif ended.exit_code != 0:
            await turns.change(tx, turn.id, error=f"The set-up command failed: {output}")
    return CallOutcome("done")


async def _check(runtime: Runtime, request: CallRequest, turn: TurnRecord) -> shell.Finished:
    progress = await turns.progress(runtime.db, turn.id)
    if progress.reply is None:
        return shell.Finished("exited", 1, "The turn ended without an answer.")
    reply = shlex.quote(progress.reply[-_REPLY_CHARACTERS:])
    return await _run(runtime, request, turn, f"export REPLY={reply}\n{turn.profile.check}")


async def _run(runtime: Runtime, request: CallRequest, turn: TurnRecord, script: str) -> shell.Finished:
    """Run once, like any command, but in a shell of its own, which the model's `cd` and exports cannot reach."""
    name = f"{turn.id}.{request.call}"
    session = await sessions.get(runtime.db, turn.session_id)
    recorded = await commands.find(runtime.db, name)
    call = ToolCall(
        id=name,
        owner=turn.owner,
        session_id=session.id,
        turn_id=turn.id,
        name=request.call,
        nonce=recorded.nonce if recorded else ids.new_nonce(),
    )
    ctx = ToolContext(runtime, request.ref, turn, session, call)
    ctx = replace(ctx, _runner=replace(await ctx.runner(), shell=call.claim))
    return await shell.run(ctx, script, TIMEOUT_SECONDS, shell.Manner(over_perdure=True))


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
