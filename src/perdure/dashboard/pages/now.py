"""Now: what waits for the user, and what runs."""

from typing import Literal

from fastapi import APIRouter, Response
from pydantic import BaseModel

from perdure.core import ids
from perdure.dashboard import approvals
from perdure.dashboard.rendering import page
from perdure.dashboard.site import Done, Owner

router = APIRouter()

_MOST_PROCESSES = 100
_RECENT_SESSIONS = 6


class Decision(BaseModel):
    verb: Literal["approve", "always", "deny", "answer"] = "answer"
    choice: str = ""
    text: str = ""


@router.get("/")
async def now(client: Owner) -> Response:
    waiting = await client.approvals.list()
    processes = await client.processes.list(limit=_MOST_PROCESSES + 1, sub_agents=False)
    return page(
        "now",
        waiting=len(waiting),
        cards=await approvals.cards(client, waiting, processes),
        processes=processes[:_MOST_PROCESSES],
        has_more=len(processes) > _MOST_PROCESSES,
        usage=await client.usage.report(days=1),
        held=await client.learned.list(state="pending"),
        sessions=await client.sessions.list(limit=_RECENT_SESSIONS),
    )


@router.post("/approvals/{approval}")
async def decide(client: Owner, approval: str, decision: Decision) -> Done:
    match decision.verb:
        case "answer":
            await client.approvals.answer(approval, decision.choice or decision.text)
            return Done(note="Answered.")
        case "deny":
            await client.approvals.deny(approval, decision.text)
            return Done(note="Denied.")
    await client.approvals.approve(approval, always=decision.verb == "always")
    return Done(note="Approved.")


@router.post("/stop/{process}")
async def stop(client: Owner, process: str) -> Done:
    if ids.is_call_id(process):
        await client.processes.stop_command(process, timeout=2)
    elif ids.is_workflow_id(process):
        await client.workflows.stop(process, timeout=2)
    else:
        await client.stop(process, timeout=2)
    return Done(note="Stopping.")
