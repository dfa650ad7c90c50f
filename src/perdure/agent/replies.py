"""Stores a model's reply, and reads from rows what the workflow should do next."""

import asyncio
import hashlib
import json
import re
from typing import Any

import jsonschema
from referencing import Registry

from perdure.agent import tool_step
from perdure.core import ids
from perdure.core import requests as r
from perdure.core.errors import UnavailableError
from perdure.llm.prompt import context_note
from perdure.llm.repair import ends_in_written_call
from perdure.llm.stored_replies import Origin, extra_of
from perdure.llm.stream import parse_arguments
from perdure.llm.types import Reply
from perdure.runtime.process import Runtime
from perdure.store import calls, events, messages, sessions, turns
from perdure.store.calls import ToolCall
from perdure.store.database import Query, Row, Transaction
from perdure.store.sessions import SessionRecord
from perdure.store.turns import TurnRecord
from perdure.tools import invoke, registry
from perdure.tools.context import ToolContext

_SCHEMA_TRIES = 3
_WRITTEN_CALL_TRIES = 3
_WRITTEN_CALL = (
    "Your reply ends in a tool call that is written as text, so nothing was run. Make it as a real tool call. "
    "If you meant only to quote it, answer again with it in a code block."
)
_STORE_TRIES = 40


async def stored_outcome(db: Query, turn: TurnRecord, row: Row, calling: bool = True) -> r.ModelOutcome | None:
    """What the rows call for, or None if that is a new model call. `calling` is False if no call is open."""
    if row["reply"] is not None or row["error"]:
        return r.ModelOutcome("end", row["steps"])
    open_calls = await calls.unfinished(db, turn.id) if row["steps"] and calling else []
    waiting = [call for call in open_calls if not call.parent_id]
    return r.ModelOutcome("tools", row["steps"], [_request_for(call) for call in waiting]) if waiting else None


async def store(
    runtime: Runtime, ref: r.TurnRef, turn: TurnRecord, origin: Origin, step: int, reply: Reply
) -> r.ModelOutcome:
    """The reply has been paid for, so it is held through a restart of Postgres and not asked for again."""
    for _ in range(_STORE_TRIES):
        try:
            return await _store(runtime, ref, turn, origin, step, reply)
        except UnavailableError:
            await asyncio.sleep(0.5)
    return await _store(runtime, ref, turn, origin, step, reply)


async def _store(
    runtime: Runtime, ref: r.TurnRef, turn: TurnRecord, origin: Origin, step: int, reply: Reply
) -> r.ModelOutcome:
    async with turns.hold(runtime.db, ref) as (tx, row):
        if row["steps"] >= step:  # another worker's reply came first
            return await stored_outcome(tx, turn, row) or r.ModelOutcome("tools", row["steps"])
        parsed = [
            parse_arguments(call.arguments or ("{" if reply.cut else ""), bool(reply.cut)) for call in reply.calls
        ]
        wire_ids = _wire_ids(turn, step, [call.id for call in reply.calls])
        replayed = [
            {"id": wire_id, "name": _wire_name(call.name), "arguments": json.dumps(arguments, ensure_ascii=False)}
            for call, wire_id, (arguments, _) in zip(reply.calls, wire_ids, parsed, strict=True)
        ]
        place = {"turn_id": turn.id, "step": step, "extra": extra_of(reply.message), "provider": origin.stamp}
        await messages.add(tx, turn.owner, turn.session_id, "assistant", reply.text, tool_calls=replayed, **place)
        session = await sessions.count_context(tx, turn.session_id, reply.usage.total_tokens)
        ending = {} if reply.calls else await _ending(tx, turn, session, row, step, reply)
        shown = reply.text if reply.calls else _marked(reply)
        said = {"step": step, "text": shown, "final": "reply" in ending, "model": origin.model.label}
        used = {"context_tokens": reply.usage.total_tokens, "cost": reply.usage.cost}
        await turns.advance(tx, turn.id, said | used, **ending)
        stored = []
        for position, (call, (given, problem)) in enumerate(zip(reply.calls, parsed, strict=True)):
            name, arguments = registry.unwrap(call.name[:200], given)
            columns = {"name": name, "arguments": arguments, "problem": problem, "wire_id": wire_ids[position]}
            summary = invoke.summarise(runtime.secrets, name, arguments)
            call_id = ids.call_id(turn.id, step, position)
            stored.append(
                await calls.add(tx, turn, id=call_id, step=step, position=position, summary=summary, **columns)
            )
    if stored:
        tool_step.give_head_start(ToolContext(runtime, ref, turn, session, stored[0]))
    return r.ModelOutcome("end" if ending else "tools", step, [_request_for(call) for call in stored])


def why_cut(reply: Reply) -> str:
    if reply.cut in ("length", "max_tokens"):
        return "at the model's length limit"
    return (
        "by the provider's content filter" if reply.cut == "content_filter" else f"by the provider ({reply.cut[:60]})"
    )


def _marked(reply: Reply) -> str:
    """In the text itself, since a chat platform, a script or a parent agent gets nothing else."""
    return f"{reply.text}\n\n[The reply was cut off {why_cut(reply)}.]" if reply.cut else reply.text


async def _ending(
    tx: Transaction, turn: TurnRecord, session: SessionRecord, row: Row, step: int, reply: Reply
) -> dict[str, Any]:
    """The columns that end the turn, or none if the model must mend its answer."""
    if reply.cut:
        await events.notice(tx, turn.id, f"The reply was cut off {why_cut(reply)}.")
    elif session.tools and ends_in_written_call(reply.text):
        if await _send_back(tx, turn, row, step, "written_calls", _WRITTEN_CALL_TRIES, _WRITTEN_CALL):
            return {}
        return {"error": "The model keeps writing its tool calls as text. Switch on tool calling in its server."}
    if not turn.profile.answer_schema:
        return {"reply": _marked(reply)}
    answer = re.sub(r"^```\w*\s|```$", "", reply.text.strip()).strip()
    try:
        # The empty registry keeps a `$ref` from being fetched.
        jsonschema.validate(json.loads(answer), turn.profile.answer_schema, registry=Registry())
    except (ValueError, RecursionError, jsonschema.ValidationError) as error:
        problem = f"The answer does not meet its schema: {getattr(error, 'message', str(error))[:500]}"
    else:
        return {"reply": answer}
    if await _send_back(tx, turn, row, step, "answers", _SCHEMA_TRIES, f"{problem} Answer again, with only the JSON."):
        return {}
    return {"error": problem}


async def _send_back(tx: Transaction, turn: TurnRecord, row: Row, step: int, fault: str, most: int, note: str) -> bool:
    """Tell the model what to mend, unless this is the last of `most` replies with that fault."""
    tries = row["repetition"].get(fault, 0) + 1
    if tries >= most:
        return False
    await turns.change(tx, turn.id, repetition=row["repetition"] | {fault: tries})
    await messages.add(tx, turn.owner, turn.session_id, "user", "", turn_id=turn.id, step=step, note=context_note(note))
    return True


def _wire_ids(turn: TurnRecord, step: int, given: list[str]) -> list[str]:
    """The provider's ids, with one made up for each that is missing, malformed or used twice in the reply."""
    chosen: list[str] = []
    for position, wire_id in enumerate(given):
        made_up = "call_" + hashlib.sha256(ids.call_id(turn.id, step, position).encode()).hexdigest()[:20]
        chosen.append(wire_id if wire_id not in chosen and re.fullmatch(r"[\w.:-]{1,128}", wire_id) else made_up)
    return chosen


def _wire_name(name: str) -> str:
    """Providers refuse a transcript with a malformed tool name in it, even one that their model made up."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)[:64] or "unnamed"


def _request_for(call: ToolCall) -> r.Call:
    tool = registry.built_in().get(call.name)
    if not tool:
        return r.Call(call.id, call.summary)
    quick = tool.effect != "once" and not tool.slow
    return r.Call(call.id, call.summary, tool.parallel or tool.effect == "read", quick, tool.sandbox)
