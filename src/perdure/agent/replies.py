"""Stores a model's reply, and reads from rows what the workflow should do next."""

import asyncio
import hashlib
import json
import re
from dataclasses import dataclass, replace
from typing import Any

from perdure.agent import goals
from perdure.core import ids
from perdure.core.errors import UnavailableError
from perdure.llm import answer_schemas
from perdure.llm.prompt import context_note
from perdure.llm.repair import ends_in_written_call
from perdure.llm.stored_replies import Origin, extra_of
from perdure.llm.stream import parse_arguments
from perdure.llm.types import Reply
from perdure.runtime.process import Runtime
from perdure.schemas.messages import StoredCall
from perdure.schemas.turns import TurnRef
from perdure.store import calls, events, messages, sessions, turns
from perdure.store.calls import ToolCall
from perdure.store.database import Query, Transaction
from perdure.store.events import MessageEvent
from perdure.store.turn_records import Repetition, TurnProgress, TurnRecord
from perdure.tools import invoke, registry
from perdure.workflows.contract import Call, ModelOutcome

_SCHEMA_TRIES = 3
_WRITTEN_CALL_TRIES = 3
_WRITTEN_CALL = (
    "Your reply ends in a tool call that is written as text, so nothing was run. Make it as a real tool call. "
    "If you meant only to quote it, answer again with it in a code block."
)
_STORE_TRIES = 40


@dataclass(frozen=True)
class _Ending:
    """With neither, the turn goes on."""

    reply: str | None = None
    error: str | None = None


async def stored_outcome(
    db: Query, turn: TurnRecord, progress: TurnProgress, has_open_calls: bool = True
) -> ModelOutcome | None:
    """What the rows call for, or None if that is a new model call."""
    if progress.reply is not None or progress.error:
        return ModelOutcome("end", progress.steps)
    if not progress.steps or not has_open_calls:
        return None
    unfinished = await calls.unfinished(db, turn.id)
    waiting = [_request_for(call) for call in unfinished if not call.parent_id or goals.is_check(call)]
    if not waiting:
        return None
    return ModelOutcome("tools", progress.steps, waiting)


async def store(
    runtime: Runtime, ref: TurnRef, turn: TurnRecord, origin: Origin, step: int, reply: Reply
) -> ModelOutcome:
    """The reply has been paid for, so it is held through a restart of Postgres and not asked for again."""
    for _ in range(_STORE_TRIES):
        try:
            return await _store(runtime, ref, turn, origin, step, reply)
        except UnavailableError:
            await asyncio.sleep(0.5)
    return await _store(runtime, ref, turn, origin, step, reply)


async def _store(
    runtime: Runtime, ref: TurnRef, turn: TurnRecord, origin: Origin, step: int, reply: Reply
) -> ModelOutcome:
    async with turns.hold(runtime.db, ref) as (tx, progress):
        if progress.steps >= step:  # another worker's reply came first
            return await stored_outcome(tx, turn, progress) or ModelOutcome("tools", progress.steps)

        parsed = _parse_calls(turn, step, reply)
        place = {"turn_id": turn.id, "step": step, "extra": extra_of(reply.message), "provider": origin.stamp}
        replayed = [call.replayed() for call in parsed]
        await messages.add(tx, turn.owner, turn.session_id, "assistant", reply.text, tool_calls=replayed, **place)

        ending = _Ending()
        shown = reply.text
        if not reply.calls:
            ending = await _ending(tx, turn, progress, step, reply)
            shown = _marked(reply)
        to_check = ending.reply if turn.profile.goal else None
        if to_check is not None:
            ending = _Ending()
        event = MessageEvent(
            step=step,
            text=shown,
            final=ending.reply is not None,
            model=origin.model.label,
            context_tokens=reply.usage.total_tokens,
            cost=reply.usage.cost,
        )
        await turns.advance(tx, turn.id, event, ending.reply, ending.error)
        stored = [await _store_call(runtime, tx, turn, step, position, call) for position, call in enumerate(parsed)]
        if turn.profile.goal and to_check is not None:
            stored = [await goals.add_check(tx, turn, turn.profile.goal, step, to_check)]

    outcome = ModelOutcome("end", step, model=origin.model.label, cost=reply.usage.cost)
    if ending != _Ending():
        return outcome
    return replace(outcome, next="tools", calls=[_request_for(call) for call in stored])


@dataclass(frozen=True)
class _ParsedCall:
    wire_id: str
    name: str
    arguments: dict[str, Any]
    problem: str | None

    def replayed(self) -> StoredCall:
        arguments = json.dumps(self.arguments, ensure_ascii=False)
        return StoredCall(id=self.wire_id, name=_wire_name(self.name), arguments=arguments)


def _parse_calls(turn: TurnRecord, step: int, reply: Reply) -> list[_ParsedCall]:
    wire_ids = _wire_ids(turn, step, [call.id for call in reply.calls])
    parsed = []
    for call, wire_id in zip(reply.calls, wire_ids, strict=True):
        text = call.arguments
        if reply.cut and not text:
            text = "{"  # it was cut off before its arguments, and must not pass for a call without any
        parsed.append(_ParsedCall(wire_id, call.name, *parse_arguments(text, bool(reply.cut))))
    return parsed


async def _store_call(
    runtime: Runtime, tx: Transaction, turn: TurnRecord, step: int, position: int, call: _ParsedCall
) -> ToolCall:
    name, arguments = registry.unwrap(call.name[:200], call.arguments)
    return await calls.add(
        tx,
        turn,
        id=ids.call_id(turn.id, step, position),
        step=step,
        position=position,
        name=name,
        arguments=arguments,
        problem=call.problem,
        wire_id=call.wire_id,
        summary=invoke.summarise(runtime.secrets, name, arguments),
    )


def why_cut(reply: Reply) -> str:
    if reply.cut in ("length", "max_tokens"):
        return "at the model's length limit"
    if reply.cut == "content_filter":
        return "by the provider's content filter"
    return f"by the provider ({reply.cut[:60]})"


def _marked(reply: Reply) -> str:
    """In the text itself, since a chat platform, a script or a parent agent gets nothing else."""
    if reply.cut:
        return f"{reply.text}\n\n[The reply was cut off {why_cut(reply)}.]"
    return reply.text


async def _ending(tx: Transaction, turn: TurnRecord, progress: TurnProgress, step: int, reply: Reply) -> _Ending:
    """How a reply without calls ends the turn. It does not if the model must mend its answer."""
    faults = progress.repetition
    if reply.cut:
        await events.notice(tx, turn.id, f"The reply was cut off {why_cut(reply)}.")
    elif ends_in_written_call(reply.text) and (await sessions.get(tx, turn.session_id)).tools:
        faults = faults.model_copy(update={"written_calls": faults.written_calls + 1})
        if faults.written_calls >= _WRITTEN_CALL_TRIES:
            return _Ending(
                error="The model keeps writing its tool calls as text. Switch on tool calling in its server."
            )
        return await _send_back(tx, turn, step, faults, _WRITTEN_CALL)

    if not turn.profile.answer_schema:
        return _Ending(reply=_marked(reply))
    answer = re.sub(r"^```\w*\s|```$", "", reply.text.strip()).strip()
    problem = answer_schemas.mismatch(answer, turn.profile.answer_schema)
    if not problem:
        return _Ending(reply=answer)
    faults = faults.model_copy(update={"answers": faults.answers + 1})
    if faults.answers >= _SCHEMA_TRIES:
        return _Ending(error=problem)
    return await _send_back(tx, turn, step, faults, f"{problem} Answer again, with only the JSON.")


async def _send_back(tx: Transaction, turn: TurnRecord, step: int, faults: Repetition, note: str) -> _Ending:
    """Tell the model what to mend."""
    await turns.change(tx, turn.id, repetition=faults)
    await messages.add(tx, turn.owner, turn.session_id, "user", "", turn_id=turn.id, step=step, note=context_note(note))
    return _Ending()


def _wire_ids(turn: TurnRecord, step: int, given: list[str]) -> list[str]:
    """The provider's ids, with one made up for each that is missing, malformed or used twice in the reply."""
    chosen: list[str] = []
    for position, wire_id in enumerate(given):
        if wire_id not in chosen and re.fullmatch(r"[\w.:-]{1,128}", wire_id):
            chosen.append(wire_id)
        else:
            chosen.append("call_" + hashlib.sha256(ids.call_id(turn.id, step, position).encode()).hexdigest()[:20])
    return chosen


def _wire_name(name: str) -> str:
    """Providers refuse a transcript with a malformed tool name in it, even one that their model made up."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)[:64] or "unnamed"


def _request_for(call: ToolCall) -> Call:
    if goals.is_check(call):
        return Call(call.id, call.summary, in_sandbox=True)
    return request_for(call.id, call.name, call.summary)


def request_for(call_id: str, name: str, summary: str) -> Call:
    tool = registry.built_in().get(name)
    if not tool:
        return Call(call_id, summary)
    quick = tool.effect != "once" and not tool.slow
    return Call(call_id, summary, tool.parallel or tool.effect == "read", quick, tool.sandbox)
