"""The gateway's outbox."""

import base64
from collections.abc import AsyncIterator
from uuid import UUID

from fastapi.sse import EventSourceResponse, ServerSentEvent

from perdure.agent import enclosures
from perdure.core.errors import NotFoundError
from perdure.messaging import sending
from perdure.schemas.base import Nothing
from perdure.schemas.gateway import Backlog, Delivery, DeliveryProgress, GatewayWork, LateFailure, UndeliveredMessage
from perdure.service.parameters import Caller
from perdure.service.routing import new_router
from perdure.store import events, outbox

router = new_router("gateway_outbox")


@router.post("/gateway/work")
async def work(caller: Caller) -> GatewayWork:
    """For each chat: the next message to handle, the next to send, and the next turn whose reply is expected."""
    return await sending.next_work(caller.runtime, caller.owner)


@router.get("/gateway/news", response_class=EventSourceResponse)
async def news(caller: Caller) -> AsyncIterator[ServerSentEvent]:
    """An event whenever a turn ends, and one a second in any case."""
    with caller.runtime.notifications.subscribe(events.END_TOPIC) as endings:
        while True:
            yield ServerSentEvent(event="look", data={"kind": "look"})
            await endings.wait(1)


@router.post("/gateway/outbox/{message}")
async def advance(caller: Caller, message: UUID, body: DeliveryProgress) -> Delivery:
    """Record how far a message has got, and return how it stands."""
    delivery = await outbox.advance(caller.db, caller.owner, message, body)
    if not delivery:
        raise NotFoundError(f"There is no outgoing message {message}.")
    return delivery


@router.post("/gateway/outbox/{message}/enclosures")
async def enclose(caller: Caller, message: UUID) -> Nothing:
    """Queue what goes with a turn's reply: the files that it names, and its text as speech."""
    await enclosures.queue(caller.runtime, caller.owner, message)


@router.post("/gateway/outbox/{message}/failure")
async def fail_late(caller: Caller, message: UUID, body: LateFailure) -> Nothing:
    """Record that a message which the platform had taken did not arrive."""
    await outbox.fail_late(caller.db, caller.owner, message, body.error)


@router.get("/gateway/outbox/{message}/file")
async def file(caller: Caller, message: UUID) -> str:
    """An outgoing message's file, in Base64."""
    return base64.b64encode(await outbox.file(caller.db, caller.owner, message) or b"").decode()


@router.get("/gateway/backlog")
async def backlog(caller: Caller) -> list[Backlog]:
    """For each platform, how many messages wait and how many were refused."""
    return await outbox.backlog(caller.db, caller.owner)


@router.get("/gateway/outbox")
async def undelivered(caller: Caller) -> list[UndeliveredMessage]:
    """Up to 100 messages that wait or were given up."""
    return await outbox.undelivered(caller.db, caller.owner, sending.MOST_LISTED)


@router.post("/gateway/outbox/{message}/retry")
async def retry(caller: Caller, message: str) -> UndeliveredMessage:
    """Send a message again, and return it as it was. The start of its id is enough."""
    return await sending.retry(caller.db, caller.owner, message)


@router.post("/gateway/outbox/{message}/drop")
async def drop(caller: Caller, message: str) -> UndeliveredMessage:
    """Give up a message for good, so that its chat goes on, and return it as it was. The start of its id is enough."""
    return await sending.drop(caller.db, caller.owner, message)
