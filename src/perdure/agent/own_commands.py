"""Commands that a turn runs of its own accord, and not because the model has called for them."""

from dataclasses import replace

from perdure.core import ids
from perdure.runtime.process import Runtime
from perdure.schemas.turns import TurnRef
from perdure.store import commands, sessions
from perdure.store.calls import ToolCall
from perdure.store.turn_records import TurnRecord
from perdure.tools import shell
from perdure.tools.context import ToolContext

TIMEOUT_SECONDS = 1800


async def context_for(runtime: Runtime, ref: TurnRef, turn: TurnRecord, name: str) -> ToolContext:
    """For a command that has no tool call's row. Each name runs once in a turn."""
    call_id = f"{turn.id}.{name}"
    session = await sessions.get(runtime.db, turn.session_id)
    recorded = await commands.find(runtime.db, call_id)
    nonce = recorded.nonce if recorded else ids.new_nonce()
    call = ToolCall(id=call_id, owner=turn.owner, session_id=session.id, turn_id=turn.id, name=name, nonce=nonce)
    return ToolContext(runtime, ref, turn, session, call)


async def run_apart(
    ctx: ToolContext, script: str, seconds: float = TIMEOUT_SECONDS, *, over_perdure: bool = False
) -> shell.Finished:
    """In a shell of its own, which the model's `cd` and exports cannot reach.

    It may well run what the model wrote, such as a test or a git hook, so by default Perdure takes no orders from it.
    """
    apart = replace(ctx, _runner=replace(await ctx.runner(), shell=ctx.call.claim))
    return await shell.run(apart, script, seconds, shell.Manner(over_perdure=over_perdure))
