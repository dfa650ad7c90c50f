"""The gateway's inbox."""

from perdure.messaging import receiving
from perdure.schemas.base import Nothing
from perdure.schemas.gateway import Cursor, Incoming, MessageOutcome, OpenedMessage, Receipt
from perdure.service.parameters import Caller
from perdure.service.routing import new_router
from perdure.store import inbox

router = new_router("gateway_inbox")


@router.post("/gateway/inbox/{platform}")
async def receive(caller: Caller, platform: str, body: Incoming) -> Receipt:
    """Store a message. Once this answers, the platform may be told that it has arrived."""
    return await receiving.receive(caller.runtime, caller.owner, platform, body)


@router.post("/gateway/messages/{message}/open")
async def open_message(caller: Caller, message: int) -> OpenedMessage:
    """A stored message with its person and session, and what its chat has been asked."""
    return await receiving.open_message(caller.runtime, caller.owner, message)


@router.post("/gateway/messages/{message}/close")
async def close_message(caller: Caller, message: int, body: MessageOutcome) -> Nothing:
    """Mark a message as handled."""
    await receiving.close_message(caller.runtime, caller.owner, message, body)


@router.get("/gateway/cursors/{platform}")
async def cursor(caller: Caller, platform: str) -> str | None:
    """How far a platform's history has been read."""
    return await inbox.cursor(caller.db, caller.owner, platform)


@router.put("/gateway/cursors/{platform}")
async def save_cursor(caller: Caller, platform: str, body: Cursor) -> Nothing:
    """Record how far a platform's history has been read."""
    await inbox.save_cursor(caller.db, caller.owner, platform, body.cursor)
