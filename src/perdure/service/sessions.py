"""Opening, reading, changing and removing sessions."""

from perdure.schemas.sessions import (
    NewSession,
    RemovedSessions,
    Session,
    SessionChange,
    SessionDetail,
    SessionTurn,
    Setup,
)
from perdure.service.parameters import Caller, IdempotencyKey, LongList, Position, Wait
from perdure.service.routing import new_router
from perdure.sessions import editing, following, reading
from perdure.store import sessions

router = new_router("sessions")


@router.get("/sessions")
async def recent(
    caller: Caller, limit: LongList = 1000, every_kind: bool = False, offset: Position = 0
) -> list[Session]:
    """Sessions, the latest first. Those of sub-agents, reviews and jobs come only with `every_kind`."""
    return await sessions.recent(caller.db, caller.owner, limit, every_kind, offset)


@router.get("/sessions/{session}")
async def show(caller: Caller, session: str, transcript: bool = True) -> SessionDetail:
    """A session with its turns and, unless `transcript` is false, its messages, compacted ones included."""
    return caller.exported(await reading.detail(caller.db, caller.owner, session, transcript))


@router.get("/sessions/{session}/turns")
async def later_turns(
    caller: Caller, session: str, after: Position = 0, limit: LongList = 1000, wait: Wait = 0
) -> list[SessionTurn]:
    """The turns with a number above `after`, waiting up to `wait` seconds for there to be one."""
    return await following.later_turns(caller.runtime, caller.owner, session, after, limit, wait)


@router.post("/sessions")
async def open_session(caller: Caller, body: NewSession, key: IdempotencyKey = None) -> Session:
    """A session with no turn yet. A message that names no session opens one by itself."""
    return await editing.open_new(caller.runtime, caller.owner, body, key)


@router.patch("/sessions/{session}")
async def change(caller: Caller, session: str, body: SessionChange) -> Session:
    """Set the title, or the model or backend of the turns to come."""
    return await editing.change(caller.runtime, caller.owner, session, body)


@router.delete("/sessions/{session}")
async def remove(caller: Caller, session: str) -> RemovedSessions:
    """Remove a session for good, with its sub-agents and reviews. Its branches and its files stay."""
    return RemovedSessions(removed=await editing.remove(caller.db, caller.owner, session))


@router.get("/setup")
async def setup(caller: Caller, session: str | None = None) -> Setup:
    """The model and backend that the next turn would use, in a session or in a new one."""
    return await reading.setup(caller.runtime, caller.owner, session)
