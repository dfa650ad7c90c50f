"""Shows a turn in the editor, and puts its approvals to the user there."""

import asyncio
from collections import defaultdict
from contextlib import aclosing, suppress
from typing import Any

import acp
from acp import schema as s

from perdure.acp.content import agent_says, shown, update_for
from perdure.client import Client, Turn
from perdure.core.errors import ConflictError
from perdure.streaming import GrowingText

_OUTPUT_CHARACTERS = 4000
_OPTIONS = [
    s.PermissionOption(option_id="allow", name="Allow", kind="allow_once"),
    s.PermissionOption(option_id="reject", name="Reject", kind="reject_once"),
]


async def follow(client: Client, editor: acp.Client, session: str, turn: str) -> Turn:
    text = GrowingText()
    window = 0
    output: defaultdict[str, str] = defaultdict(str)
    asking: dict[str, asyncio.Task[None]] = {}
    try:
        async with aclosing(client.follow(turn)) as events:
            async for event in events:
                data = event.data
                update = update_for(event)
                if piece := text.add(event):
                    await editor.session_update(session, agent_says(piece))
                if event.kind == "start":
                    window = data["context_window"]
                elif event.kind == "message" and window:
                    update = s.UsageUpdate(used=data["context_tokens"], size=window)
                elif event.kind == "call":
                    output[data["call"]] = ""
                elif event.kind == "result":
                    output.pop(data["call"], None)
                elif event.kind == "output" and data["call"] in output:
                    output[data["call"]] = tail = (output[data["call"]] + data["text"])[-_OUTPUT_CHARACTERS:]
                    update = s.ToolCallProgress(tool_call_id=data["call"], content=shown(tail))
                elif event.kind == "approval":
                    asking[data["id"]] = asyncio.create_task(_ask(client, editor, session, data))
                elif event.kind == "decision" and data["id"] in asking:
                    asking.pop(data["id"]).cancel()
                if update:
                    await editor.session_update(session, update)
    finally:
        for task in asking.values():
            task.cancel()
    return await client.turn(turn)


async def _ask(client: Client, editor: acp.Client, session: str, approval: dict[str, Any]) -> None:
    if not any(each["id"] == approval["id"] for each in await client.approvals()):
        return  # it is being replayed, and was decided long ago
    call = s.ToolCallUpdate(
        tool_call_id=approval["call"] or approval["id"],
        title=f"This {approval['reason']}",
        content=shown(approval["subject"]),
    )
    try:
        outcome = (await editor.request_permission(session_id=session, tool_call=call, options=_OPTIONS)).outcome
        allowed = isinstance(outcome, s.AllowedOutcome) and outcome.option_id == "allow"
    except acp.RequestError:
        if approval["kind"] == "budget":
            text = f"This {approval['reason']}. Go on with `perdure approve {approval['id']}`.\n\n"
            return await editor.session_update(session, agent_says(text))
        allowed = False  # an editor that cannot ask has not agreed
    with suppress(ConflictError):
        await (client.approve if allowed else client.deny)(approval["id"])
