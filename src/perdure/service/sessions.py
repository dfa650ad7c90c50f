"""Opening, reading, changing and removing sessions."""

import hashlib
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from perdure.core import settings as config
from perdure.core.errors import ConflictError, SettingsError
from perdure.core.text import one_line
from perdure.runtime import intake
from perdure.schemas.base import Name
from perdure.schemas.submission import MAX_MESSAGE_CHARACTERS, Image
from perdure.service.routing import Caller, route
from perdure.service.turns import turn_view
from perdure.store import messages, search_index, sessions, turns
from perdure.store.database import Row
from perdure.store.sessions import SessionRecord

_SHOWN = """id title summary kind source parent_id directory host backend model context_tokens turn_count created_at
    updated_at"""
_TURN = "number text source context merged_into created_at finished_at"
_MESSAGE = "id turn_id role name content tool_calls tool_call_id external_id created_at"


class Change(BaseModel):
    model_config = ConfigDict(extra="forbid")

    title: str | None = Field(None, max_length=1000)
    model: Name | None = Field(None, description="PROVIDER, PROVIDER/NAME or NAME.")
    backend: Name | None = None


class Earlier(BaseModel):
    role: Literal["user", "assistant"]
    content: str = Field(max_length=MAX_MESSAGE_CHARACTERS)
    images: list[Image] = Field([], max_length=20)


class Opening(Change):
    key: Name | None = Field(None, description="Sending the same key again returns the first session.")
    directory: str | None = Field(None, max_length=4096)
    source: Name = "api"
    messages: list[Earlier] = Field([], max_length=10_000, description="What was said before.")


def session_view(session: SessionRecord) -> dict[str, Any]:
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
    whole = session_view(found) | {
        "turns": [_listed(row) for row in await turns.of_session(caller.db, session)],
        "messages": [{name: row[name] for name in _MESSAGE.split()} for row in rows],
    }
    # Exports are made of this, and a key may have been added after the text was stored.
    return dict(caller.runtime.secrets.redact_within(whole))


@route("GET", "/v1/sessions/{session}/turns")
async def later_turns(
    caller: Caller,
    session: str,
    after: Annotated[int, Field(ge=0, lt=2**31)] = 0,
    limit: Annotated[int, Field(ge=1, le=100_000)] = 1000,
    wait: Annotated[float, Field(ge=0, le=300)] = 0,
) -> list[dict[str, Any]]:
    """The turns with a number above `after`, waiting up to `wait` seconds for there to be one."""
    await sessions.get(caller.db, session, caller.owner)
    with caller.runtime.notifications.subscribe(f"session:{session}") as notifications:
        if not (rows := await turns.of_session(caller.db, session, after)) and wait:
            await notifications.take(wait)
            rows = await turns.of_session(caller.db, session, after)
    return [_listed(row) for row in rows[:limit]]


def _listed(row: Row) -> dict[str, Any]:
    return turn_view(row) | {name: row[name] for name in _TURN.split()}


def _checked(caller: Caller, body: Change) -> dict[str, Any]:
    if body.model:
        intake.settings_for(caller.runtime, body.model)
    if body.backend:
        config.load(caller.runtime.home).backend(body.backend)
    title = body.title and one_line(caller.runtime.secrets.redact(body.title), 200)
    return {
        name: value for name, value in {"title": title, "model": body.model, "backend": body.backend}.items() if value
    }


@route("POST", "/v1/sessions", keyed=True)
async def open_session(caller: Caller, body: Opening) -> dict[str, Any]:
    """A session with no turn yet. A message that names no session opens one by itself."""
    columns = _checked(caller, body) | {"source": body.source}
    async with caller.db.transaction() as tx:
        if key := caller.key or body.key:
            columns["id"] = "k-" + hashlib.sha256(f"{caller.owner} {key}".encode()).hexdigest()[:20]
            if known := await sessions.reserve(tx, columns["id"]):
                return session_view(known)
        session = await intake.open_session(caller.runtime, tx, caller.owner, body.directory, **columns)
        for each in body.messages:
            content = caller.runtime.secrets.redact(each.content)
            images = [dict(image) for image in each.images]
            await messages.add(tx, caller.owner, session.id, each.role, content, images=images)
    return session_view(session)


@route("PATCH", "/v1/sessions/{session}")
async def change(caller: Caller, session: str, body: Change) -> dict[str, Any]:
    """Set the title, or the model or backend of the turns to come."""
    await sessions.get(caller.db, session, caller.owner)
    if columns := _checked(caller, body):
        async with caller.db.transaction() as tx:
            if "title" in columns:
                await search_index.index_again(tx, caller.owner, session)
            await sessions.change(tx, session, **columns)
    return session_view(await sessions.get(caller.db, session))


@route("DELETE", "/v1/sessions/{session}")
async def remove(caller: Caller, session: str) -> dict[str, Any]:
    """Remove a session for good, with its sub-agents and reviews. Its branches and its files stay."""
    async with caller.db.transaction() as tx:
        await sessions.get(tx, session, caller.owner)
        if not (removed := await sessions.remove(tx, session)):
            raise ConflictError(f"A turn is still running in {session}. Wait for it, or stop it first.")
    return {"removed": removed}


@route("GET", "/v1/setup")
async def setup(caller: Caller, session: str | None = None) -> dict[str, Any]:
    """The model and backend that the next turn would use, in a session or in a new one."""
    found = await sessions.get(caller.db, session, caller.owner) if session else None
    settings = config.load(caller.runtime.home)
    try:
        model = intake.settings_for(caller.runtime, found.model if found else "", settings).model
    except SettingsError as error:
        chosen = {"model": None, "context_window": 0, "problem": str(error)}
    else:
        model = await caller.runtime.models.describe(model, load=False)
        chosen = {"model": model.label, "context_window": model.context_window, "problem": None}
    return chosen | {
        "backend": (found and found.backend) or settings.agent.backend,
        "backends": sorted({"local", *settings.backends}),
        "context_tokens": found.context_tokens if found else 0,
    }
