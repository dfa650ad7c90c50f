"""Workflows, and the trees of sub-agents."""

import asyncio
import json

from fastapi import APIRouter, Response
from pydantic import BaseModel

from perdure.core.errors import UsageError
from perdure.dashboard import approvals
from perdure.dashboard.rendering import page
from perdure.dashboard.site import Done, Owner
from perdure.schemas.turns import TurnStatus

router = APIRouter()

_AGENTS_A_PAGE = 50


class Event(BaseModel):
    name: str
    value: str = ""


@router.get("/workflows")
async def workflows(client: Owner, limit: int = 100) -> Response:
    processes = await client.processes.list(limit=limit, sub_agents=False)
    return page(
        "workflows",
        workflows=await client.workflows.list(limit=limit),
        limit=limit,
        running={each.id: each for each in processes},
        fanouts=[each for each in processes if each.kind == "turn" and each.waits_for == "sub-agents"],
    )


@router.get("/workflows/{workflow}")
async def workflow(client: Owner, workflow: str) -> Response:
    found = await client.workflows.get(workflow)
    return page(
        "workflow",
        workflow=found,
        lines={found.line, *(call.line for call in found.waits)},
        events=list(dict.fromkeys(call.subject for call in found.waits if call.function == "wait_for")),
        cards=await approvals.cards_of_session(client, found.workflow),
        agents=(await client.processes.sub_agents(found.turn, limit=1)).counts,
    )


@router.post("/workflows/{workflow}/retry")
async def retry(client: Owner, workflow: str) -> Done:
    await client.workflows.retry(workflow)
    return Done(note="It runs again, and reuses the results that it has.")


@router.post("/workflows/{workflow}/signal")
async def signal(client: Owner, workflow: str, event: Event) -> Done:
    try:
        value = json.loads(event.value.strip() or "null")
    except (ValueError, RecursionError) as error:
        raise UsageError('The value must be JSON, such as {"ok": true} or "a text".') from error
    await client.workflows.signal(event.name, value, workflow=workflow)
    return Done(note="Sent.")


@router.get("/agents/{turn}")
async def agents(client: Owner, turn: str, status: TurnStatus | None = None, offset: int = 0) -> Response:
    """One page of one level. A sub-agent's own are read when its row is opened."""
    process, found = await asyncio.gather(
        client.processes.of_turn(turn),
        client.processes.sub_agents(turn, status=status, offset=offset, limit=_AGENTS_A_PAGE),
    )
    return page("agents", process=process, found=found, chosen=status, offset=offset, size=_AGENTS_A_PAGE)
