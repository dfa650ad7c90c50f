"""Changing a session's transcript: undo, retry, branch and compress."""

from perdure.schemas.sessions import Compaction, NewBranch, Session, UndoneMessage
from perdure.schemas.submission import Submission
from perdure.schemas.turns import Turn
from perdure.service.parameters import Caller, IdempotencyKey
from perdure.service.routing import new_router
from perdure.sessions import control, editing

router = new_router("transcripts")


@router.post("/sessions/{session}/undo")
async def undo(caller: Caller, session: str) -> UndoneMessage:
    """Hide the last message and its answer from the model. Files stay as they are."""
    async with caller.db.transaction() as tx:
        last = await editing.take_back(tx, caller.owner, session)
    return UndoneMessage(session=session, text=last["content"])


@router.post("/sessions/{session}/retry")
async def retry(caller: Caller, session: str, body: Submission, key: IdempotencyKey = None) -> Turn:
    """Undo, and send the last message again, or `text` in its place if that is not empty."""
    return await control.retry(caller.runtime, caller.owner, session, body, key)


@router.post("/sessions/{session}/branch")
async def branch(caller: Caller, session: str, body: NewBranch) -> Session:
    """A copy of the session up to its last finished turn. Both work in the same directory and sandbox."""
    return await editing.branch(caller.db, caller.owner, session, body.title)


@router.post("/sessions/{session}/compress")
async def compress(caller: Caller, session: str) -> Compaction:
    """Have the model summarise the older messages now. They stay stored and searchable."""
    return await editing.compact(caller.db, caller.owner, session)
