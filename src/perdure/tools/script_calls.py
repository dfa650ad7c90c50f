"""The calls that a script makes. Each is a row of its own, so it has the usual rights and ledger and runs once."""

from dataclasses import replace
from typing import Any

from pydantic import BaseModel, ValidationError

from perdure.core.errors import LimitError
from perdure.core.text import storable_json
from perdure.store import approvals, calls, commands, sessions, turns
from perdure.tools import registry, shell
from perdure.tools.context import ToolContext
from perdure.tools.invoke import invoke, summarise
from perdure.tools.tool import Result

MAX_CALLS = 10_000
MAX_REQUEST_BYTES = 20_000_000


class Request(BaseModel):
    name: str
    values: list[Any]
    arguments: dict[str, Any]


async def perform(ctx: ToolContext, number: int, message: bytes) -> Result:
    if number > MAX_CALLS or len(message) > MAX_REQUEST_BYTES:
        return Result(f"A script may make {MAX_CALLS:,} calls of up to {MAX_REQUEST_BYTES:,} bytes.", ok=False)
    try:
        request = Request.model_validate_json(message)
        storable_json([request.values, request.arguments])
    except (ValidationError, LimitError):
        return Result("The arguments are not valid text, or are nested too deeply.", ok=False)
    known = await registry.find(ctx.runtime, ctx.turn.settings, request.name)
    order = list(known.parameters.get("properties", {})) if known else []
    if known and len(request.values) > len(order):
        return Result(f"Too many arguments. They are: {', '.join(order)}.", ok=False)
    given = dict(zip(order, request.values, strict=False)) | request.arguments
    name, arguments = registry.unwrap(request.name[:200], given)
    parent = ctx.call
    call_id = f"{ctx.call.id}.{number}"
    columns = {
        "id": call_id,
        "nonce": parent.nonce,  # a script that outlives a restore asks again for what it has started
        "wire_id": call_id,
        "parent_id": parent.id,
        "step": parent.step,
        "position": parent.position,
        "problem": "A script cannot start another script." if name == parent.name else None,
        "summary": summarise(ctx.runtime.secrets, name, arguments),
    }
    async with turns.hold(ctx.runtime.db, ctx.ref) as (tx, _):
        call = await calls.add(tx, ctx.turn, name=name, arguments=arguments, **columns)
    if not call.finished:
        session = await sessions.get(ctx.runtime.db, ctx.session.id)  # an earlier call may have changed it
        inner = replace(ctx, call=call, session=session, notices=[])
        result = await invoke(inner)
        ctx.notices += [notice for notice in inner.notices if notice not in ctx.notices]
        async with turns.hold(ctx.runtime.db, ctx.ref) as (tx, _):
            await calls.finish(tx, call, ok=result.ok, output=result.text, details=result.details)
            call = await calls.get(tx, call_id)
    return Result(call.output or "", bool(call.ok), call.details)


async def close(ctx: ToolContext) -> dict[str, Any]:
    """End what a killed script left open, and return what its own result should say of its calls."""
    db = ctx.runtime.db
    made = await calls.made_by(db, ctx.call.id)
    if left := {call.id: call for call in made if not call.finished}:
        for command in await commands.in_foreground(db, ctx.turn.id):
            if command.id in left:
                ended = await shell.halt(await ctx.runner(), command)
                await commands.finish(db, command.id, ended.state, ended.exit_code, ended.is_large)
        async with turns.hold(db, ctx.ref) as (tx, _):
            await approvals.withdraw_of_calls(tx, list(left))
            for call in left.values():
                await calls.finish(tx, call, ok=False, output="[The script ended before this call finished.]")
        ctx.notices += [
            f"The script ended during {call.summary}, which may have taken effect." for call in left.values()
        ]
    untrusted = any(call.details.get("untrusted") for call in made)
    return {"calls": len(made)} | ({"untrusted": True} if untrusted else {})
