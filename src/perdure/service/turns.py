"""Submitting, following and stopping turns."""

from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import Depends, Header
from fastapi.sse import EventSourceResponse, ServerSentEvent
from pydantic_core import to_json

from perdure.core.errors import UsageError
from perdure.schemas.submission import Submission
from perdure.schemas.turns import Event, Turn
from perdure.service.parameters import Caller, IdempotencyKey, Wait
from perdure.service.routing import new_router
from perdure.sessions import control, following

router = new_router("turns")


@router.post("/turns")
async def submit(caller: Caller, body: Submission, key: IdempotencyKey = None) -> Turn:
    """Queue a message. Once this answers, the message is stored and will be answered."""
    return await control.submit(caller.runtime, caller.owner, body, key)


@router.get("/turns/{turn}")
async def show(caller: Caller, turn: str, wait: Wait = 0) -> Turn:
    """A turn as it stands, after waiting up to `wait` seconds for it to end."""
    return await following.wait_for_end(caller.runtime, caller.owner, turn, wait)


@router.post("/turns/{turn}/stop")
async def stop(caller: Caller, turn: str) -> Turn:
    """Stop a turn, its commands and its sub-agents, and drop the messages that wait to steer it."""
    return await control.stop(caller.db, caller.owner, turn)


async def _events(
    caller: Caller, turn: str, last: Annotated[str, Header(alias="Last-Event-ID")] = "0"
) -> AsyncIterator[Event]:
    """A dependency, since the route's own code runs only after the answer's status is sent."""
    if not (last.isascii() and last.isdigit() and len(last) < 19):
        raise UsageError("Last-Event-ID must be the id of an event.")
    answering = await following.answering(caller.db, caller.owner, turn)
    return following.events_of(caller.runtime, answering.id, int(last))


@router.get("/turns/{turn}/events", response_class=EventSourceResponse, responses={200: {"model": Event}})
async def follow(events: Annotated[AsyncIterator[Event], Depends(_events)]) -> AsyncIterator[ServerSentEvent]:
    """A turn's events, up to its end. Resumes after the Last-Event-ID header."""
    async for event in events:
        event_id = str(event.id) if event.id else None
        yield ServerSentEvent(id=event_id, event=event.kind, raw_data=to_json(event).decode())
