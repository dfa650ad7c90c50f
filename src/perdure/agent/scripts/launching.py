"""Begins a script's sub-agents and tool calls, a window of them at a time."""

from dataclasses import dataclass
from typing import Any

from perdure.core.errors import PerdureError, UnavailableError
from perdure.core.settings import TurnSettings
from perdure.runtime.process import Runtime
from perdure.schemas.submission import Submission
from perdure.schemas.turns import TurnRef
from perdure.scripts import results
from perdure.scripts.functions import Agent, ToolUse
from perdure.store import calls, script_calls, sessions, turns
from perdure.store.calls import ToolCall
from perdure.store.database import Transaction
from perdure.store.script_calls import OpenCall
from perdure.store.turn_records import TurnRecord
from perdure.tools import registry, subagents
from perdure.tools.tool import ToolError

TOOLS_AT_ONCE = 16


@dataclass(frozen=True)
class _Ready:
    task: Agent
    submission: Submission
    settings: TurnSettings


async def launch(runtime: Runtime, ref: TurnRef, turn: TurnRecord) -> None:
    db = runtime.db
    agents = await script_calls.queued(db, turn.id, "agent", turn.settings.delegation.max_concurrent)
    tools = await script_calls.queued(db, turn.id, "tool", TOOLS_AT_ONCE)
    if not agents and not tools:
        return
    prepared = [await _prepared(runtime, turn, call) for call in agents]
    session = await sessions.get(db, turn.session_id)
    async with turns.hold(db, ref) as (tx, _):
        for call, ready in zip(agents, prepared, strict=True):
            if isinstance(ready, str):
                await script_calls.settle(tx, turn.id, call.number, results.failure(ready))
            elif await script_calls.begin(tx, turn.id, call.number):
                child = await subagents.add(tx, turn, session, ready.task, ready.submission, ready.settings, turn.id)
                await script_calls.set_subject(tx, turn.id, call.number, child.id)
        for call in tools:
            use = ToolUse.model_validate_json(call.arguments)
            await add_tool_call(tx, turn, call, *registry.unwrap(use.name, use.arguments))


async def add_tool_call(
    tx: Transaction, turn: TurnRecord, call: OpenCall, name: str, arguments: dict[str, Any]
) -> ToolCall:
    made = await calls.add_own(tx, turn, "workflow", call.number, name, arguments, call.summary)
    await script_calls.begin(tx, turn.id, call.number, made.id)
    return made


async def _prepared(runtime: Runtime, turn: TurnRecord, call: OpenCall) -> _Ready | str:
    """Or why it cannot start."""
    task = Agent.model_validate_json(call.arguments)
    try:
        if not registry.permitted(registry.built_in()["delegate_task"], turn):
            raise ToolError("This workflow may not start sub-agents.")
        if subagents.leaves_sandbox(turn, task.backend) and turn.profile.risky != "allow":
            raise ToolError(f"This workflow runs in {turn.backend}, and may not send a sub-agent to {task.backend}.")
        settings = subagents.settings_for(runtime, turn, task.model)
        return _Ready(task, await subagents.submission_for(runtime, turn, task), settings)
    except UnavailableError:
        raise
    except PerdureError as error:
        return str(error)
