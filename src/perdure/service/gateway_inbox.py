"""The gateway's inbox."""

from perdure.core.errors import UsageError
from perdure.messaging import receiving
from perdure.schemas.base import Nothing
from perdure.schemas.gateway import Cursor, Document, Incoming, MessageOutcome, OpenedMessage, Receipt
from perdure.service.parameters import Caller
from perdure.service.routing import new_router
from perdure.store import gateway_people, inbox
from perdure.tools.isolation.parsing import parse
from perdure.tools.parsers import documents
from perdure.tools.tool import ToolError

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


@router.post("/gateway/documents")
async def read_document(caller: Caller, body: Document) -> str:
    """The start of the text of a PDF, Word, Excel or PowerPoint file."""
    try:
        return await parse(caller.runtime, body.name, documents.beginning, body.data)
    except ToolError as error:
        raise UsageError(str(error)) from error


@router.get("/gateway/chats/{platform}")
async def chats(caller: Caller, platform: str) -> list[str]:
    """The chats in which the agent has been spoken to, the latest first."""
    return [row.chat for row in await gateway_people.chats(caller.db, caller.owner) if row.platform == platform]


@router.get("/gateway/cursors/{platform}")
async def cursor(caller: Caller, platform: str) -> str | None:
    """How far a platform's history has been read."""
    return await inbox.cursor(caller.db, caller.owner, platform)


@router.put("/gateway/cursors/{platform}")
async def save_cursor(caller: Caller, platform: str, body: Cursor) -> Nothing:
    """Record how far a platform's history has been read."""
    await inbox.save_cursor(caller.db, caller.owner, platform, body.cursor)
