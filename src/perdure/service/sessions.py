"""Reading sessions."""

from typing import Annotated, Any

from pydantic import Field

from perdure.service.routing import Caller, route
from perdure.service.turns import turn_view
from perdure.store import messages, sessions, turns
from perdure.store.sessions import Session

_SHOWN = """id title summary kind source parent_id directory host backend model context_tokens turn_count created_at
    updated_at"""
_MESSAGE = "id turn_id role name content tool_calls tool_call_id external_id created_at"


def session_view(session: Session) -> dict[str, Any]:
    return {name: getattr(session, name) for name in _SHOWN.split()}


@route("GET", "/v1/sessions")
async def recent(
    caller: Caller, limit: Annotated[int, Field(ge=1, le=100_000)] = 1000, every_kind: bool = False
) -> list[dict[str, Any]]:
    """Sessions, the latest first. Those of sub-agents, reviews and jobs come only with `every_kind`."""
    return [session_view(each) for each in await sessions.recent(caller.db, caller.owner, limit, every_kind)]


@route("GET", "/v1/sessions/{session}")
async def show(caller: Caller, session: str, transcript: bool = True) -> dict[str, Any]:
    """A session with its turns and, unless `transcript` is false, its messages, compacted ones included."""
    found = await sessions.get(caller.db, session, caller.owner)
    rows = await messages.visible(caller.db, session) if transcript else []
    return session_view(found) | {
        "turns": [
            turn_view(row) | {name: row[name] for name in ("number", "text", "context", "created_at", "finished_at")}
            for row in await turns.of_session(caller.db, session)
        ],
        "messages": [{name: row[name] for name in _MESSAGE.split()} for row in rows],
    }
