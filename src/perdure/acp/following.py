"""Shows a turn in the editor, and puts its approvals to the user there."""

import asyncio
from contextlib import aclosing, suppress

import acp
from acp import schema as s

from perdure.acp.content import Update, agent_says, agent_thinks, call_ended, call_started, fenced
from perdure.client import Client, Turn
from perdure.client.events import (
    ApprovalDecision,
    ApprovalRequest,
    AssistantMessage,
    Notice,
    OutputDelta,
    Payload,
    ReasoningDelta,
    ToolCall,
    ToolResult,
    TurnStart,
    payload_of,
)
from perdure.core.errors import ConflictError
from perdure.streaming import GrowingText

_OUTPUT_CHARACTERS = 4000
_OPTIONS = [
    s.PermissionOption(option_id="allow", name="Allow", kind="allow_once"),
    s.PermissionOption(option_id="reject", name="Reject", kind="reject_once"),
]
_ALWAYS = s.PermissionOption(option_id="always", name="Always allow exactly this", kind="allow_always")


class _Updates:
    """Turns one turn's events into updates, except for the reply's text."""

    def __init__(self) -> None:
        self._context_window = 0
        self._outputs: dict[str, str] = {}  # of the calls that are running

    def add(self, payload: Payload | None) -> Update | None:
        match payload:
            case TurnStart():
                self._context_window = payload.context_window
            case ReasoningDelta() | Notice():
                return agent_thinks(payload.text)
            case AssistantMessage() if self._context_window:
                return s.UsageUpdate(used=payload.context_tokens, size=self._context_window)
            case ToolCall():
                self._outputs[payload.call] = ""
                return call_started(payload)
            case OutputDelta() if payload.call in self._outputs:
                output = self._outputs[payload.call] + payload.text
                tail = output[-_OUTPUT_CHARACTERS:]
                self._outputs[payload.call] = tail
                return s.ToolCallProgress(tool_call_id=payload.call, content=fenced(tail))
            case ToolResult():
                self._outputs.pop(payload.call, None)
                return call_ended(payload)
        return None


async def follow(client: Client, editor: acp.Client, session: str, turn: str) -> Turn:
    text = GrowingText()
    updates = _Updates()
    asking: dict[str, asyncio.Task[None]] = {}
    try:
        async with aclosing(client.follow(turn)) as events:
            async for event in events:
                payload = payload_of(event)
                if piece := text.add(event):
                    await editor.session_update(session, agent_says(piece))
                if update := updates.add(payload):
                    await editor.session_update(session, update)
                if isinstance(payload, ApprovalRequest):
                    asking[payload.id] = asyncio.create_task(_ask(client, editor, session, payload))
                elif isinstance(payload, ApprovalDecision) and payload.id in asking:
                    asking.pop(payload.id).cancel()
    finally:
        for task in asking.values():
            task.cancel()
    return await client.turn(turn)


async def _ask(client: Client, editor: acp.Client, session: str, approval: ApprovalRequest) -> None:
    waiting = await client.approvals.list()
    if not any(each.id == approval.id for each in waiting):
        return  # it is being replayed, and was decided long ago
    call = s.ToolCallUpdate(
        tool_call_id=approval.call or approval.id,
        title=f"This {approval.reason}",
        content=fenced(approval.subject),
    )
    options = [*_OPTIONS, _ALWAYS] if approval.kind == "approval" else _OPTIONS
    choice = "reject"  # an editor that cannot ask has not agreed
    try:
        response = await editor.request_permission(session_id=session, tool_call=call, options=options)
        if isinstance(response.outcome, s.AllowedOutcome):
            choice = response.outcome.option_id
    except acp.RequestError:
        if approval.kind == "budget":
            text = f"This {approval.reason}. Go on with `perdure approve {approval.id}`.\n\n"
            await editor.session_update(session, agent_says(text))
            return
    with suppress(ConflictError):
        if choice in ("allow", "always"):
            await client.approvals.approve(approval.id, always=choice == "always")
        else:
            await client.approvals.deny(approval.id)
