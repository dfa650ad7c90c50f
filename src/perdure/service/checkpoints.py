"""What a session has changed in its workspace, and taking that back."""

from perdure.checkpoints import history, rewinding
from perdure.schemas.checkpoints import NewRewind, Rewind, SessionDiff, UndoRewind
from perdure.service.parameters import Caller
from perdure.service.routing import new_router

router = new_router("checkpoints")


@router.get("/sessions/{session}/diff")
async def diff(caller: Caller, session: str) -> SessionDiff:
    """What the session's turns have changed, by commands too."""
    return caller.exported(await history.diff(caller.runtime, caller.owner, session))


@router.post("/sessions/{session}/rewind")
async def rewind(caller: Caller, session: str, body: NewRewind) -> Rewind:
    """Put the files and the conversation back as they were before a turn."""
    return await rewinding.rewind(caller.runtime, caller.owner, session, body)


@router.post("/sessions/{session}/rewind/undo")
async def undo(caller: Caller, session: str, body: UndoRewind) -> Rewind:
    """Undo the last rewind, unless the session has gone on since."""
    return await rewinding.undo(caller.runtime, caller.owner, session, body)
