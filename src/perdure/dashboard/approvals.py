"""What waits for the user, with what they need to see to decide it."""

import difflib
from collections.abc import Sequence
from dataclasses import dataclass

from perdure.client import Client
from perdure.schemas.approvals import Approval
from perdure.schemas.processes import Process
from perdure.schemas.timeline import ToolCallDetail

_MOST_SHOWN = 50
_LONGEST_COMPARED = 20_000


@dataclass(frozen=True)
class Card:
    approval: Approval
    title: str  # of the turn that asks
    diff: str  # of a file that the call would change


async def cards(client: Client, approvals: Sequence[Approval], processes: Sequence[Process]) -> list[Card]:
    titles = {process.turn: process.title for process in processes if process.kind != "command"}
    found = []
    for approval in approvals[:_MOST_SHOWN]:
        diff = ""
        if approval.kind == "approval" and approval.call:
            diff = _proposed_change(await client.timeline.tool_call(approval.call))
        found.append(Card(approval, titles.get(approval.turn, ""), diff))
    return found


async def cards_of_session(client: Client, session: str) -> list[Card]:
    """Its own, and the first that a sub-agent of it waits for."""
    waiting = await client.approvals.list()
    if not waiting:
        return []
    processes = await client.processes.list(session=session)
    held_up_by = {process.approval for process in processes}
    return await cards(
        client, [each for each in waiting if each.session == session or each.id in held_up_by], processes
    )


def _proposed_change(call: ToolCallDetail) -> str:
    given = {name: str(value).splitlines() for name, value in call.arguments.items()}
    if call.name == "write_file":
        return "\n".join(["@@ The whole file becomes:", *(f"+{line}" for line in given.get("content", []))])
    if call.name != "patch":
        return ""
    old = given.get("old_string", [])
    new = given.get("new_string", [])
    heading = "@@ Wherever this stands:" if call.arguments.get("replace_all") else "@@ In one place:"
    if len(old) + len(new) > _LONGEST_COMPARED:
        return "\n".join([heading, *(f"-{line}" for line in old), *(f"+{line}" for line in new)])
    return "\n".join([heading, *list(difflib.unified_diff(old, new, lineterm="", n=len(old)))[3:]])
