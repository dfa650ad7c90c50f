"""A profile's own commands: `setup` before the model is asked, and `check` after it has answered."""

import math
import shlex
from dataclasses import replace

from perdure.activities.adapter import adapter
from perdure.backends.sandbox import SandboxError, SandboxUnavailableError
from perdure.core import ids
from perdure.core import requests as r
from perdure.core.text import clip
from perdure.runtime.process import Runtime
from perdure.store import commands, rewards, sessions, turns
from perdure.store.calls import ToolCall
from perdure.tools import shell
from perdure.tools.context import ToolContext

TIMEOUT_SECONDS = 1800
_REPLY_CHARACTERS = 30_000  # one variable of the environment holds 128 KB
_MOST_AWAY = 20


@adapter(r.RUN_SCRIPT)
async def run_script(runtime: Runtime, request: r.CallRequest) -> r.CallOutcome:
    turn = await runtime.turn(request.ref.turn)
    checking = request.call == "check"
    reply = (await turns.progress(runtime.db, turn.id))["reply"]
    if checking and reply is None:
        ended = shell.Finished("exited", 1, "The turn ended without an answer.")
    else:
        script = (
            f"export REPLY={shlex.quote(reply[-_REPLY_CHARACTERS:])}\n{turn.profile.check}"
            if checking
            else turn.profile.setup
        )
        try:
            ended = await _run(runtime, request, turn, script)
        except SandboxError as error:
            if isinstance(error, SandboxUnavailableError) and request.away < _MOST_AWAY:
                return r.CallOutcome("away")
            ended = shell.Finished("lost", None, str(error))
    said = runtime.secrets.redact(clip(ended.result().text, 4000))
    async with turns.hold(runtime.db, request.ref) as (tx, _):
        if checking:
            await rewards.record(tx, turn.id, turn.owner, _reward(ended), said)
        elif ended.exit_code != 0:
            await turns.change(tx, turn.id, error=f"The set-up command failed: {said}")
    return r.CallOutcome("done")


async def _run(runtime: Runtime, request: r.CallRequest, turn: turns.TurnRecord, script: str) -> shell.Finished:
    """Run once, like any command, but in a shell of its own, which the model's `cd` and exports cannot reach."""
    name = f"{turn.id}.{request.call}"
    session = await sessions.get(runtime.db, turn.session_id)
    recorded = await commands.find(runtime.db, name)
    nonce = recorded["nonce"] if recorded else ids.new_nonce()
    call = ToolCall(
        name, turn.owner, session.id, turn.id, 0, 0, None, "", request.call, {}, None, "", {}, None, None, {}, nonce
    )
    ctx = ToolContext(runtime, request.ref, turn, session, call)
    ctx = replace(ctx, _runner=replace(await ctx.runner(), shell=call.claim))
    return await shell.run(ctx, script, TIMEOUT_SECONDS)


def _reward(ended: shell.Finished) -> float:
    """0 if the checker fails. If it passes, the number after `reward=` on its last line, or else 1."""
    if ended.exit_code != 0:
        return 0
    label, _, number = ended.output.strip().rpartition("\n")[2].partition("=")
    try:
        return float(number) if label == "reward" and math.isfinite(float(number)) else 1
    except ValueError:
        return 1
