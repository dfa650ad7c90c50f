"""Waiting for turns, and following their events."""

import time
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from perdure.core.errors import UnavailableError
from perdure.runtime.process import Runtime
from perdure.schemas.sessions import SessionTurn
from perdure.schemas.turns import Event, Turn
from perdure.store import admissions, events, listener, sessions, turns
from perdure.store.database import Query
from perdure.store.turn_records import TurnProgress

_PAGE = 500
# A notification can be lost, so the rows are read again after this long without one.
_LOOK_AGAIN_SECONDS = 30
_EXPLAIN_AFTER_SECONDS = 5


async def answering(db: Query, owner: str, turn_id: str) -> TurnProgress:
    """A message that steered a running turn is answered by that turn."""
    turn = await turns.progress(db, turn_id, owner)
    if turn.merged_into:
        return await turns.progress(db, turn.merged_into)
    return turn


async def wait_for_end(runtime: Runtime, owner: str, turn_id: str, seconds: float) -> Turn:
    """The turn once it has ended, or as it stands after `seconds`."""
    deadline = time.monotonic() + seconds
    turn = await answering(runtime.db, owner, turn_id)
    while not turn.finished_at and (left := deadline - time.monotonic()) > 0:
        with runtime.notifications.subscribe(listener.only(events.END_TOPIC, turn.id)) as ending:
            latest = await answering(runtime.db, owner, turn_id)
            if latest.id == turn.id and not latest.finished_at:
                await ending.wait(min(left, _LOOK_AGAIN_SECONDS))
                latest = await answering(runtime.db, owner, turn_id)
        turn = latest
    return await turns.report(runtime.db, turn.id)


async def later_turns(
    runtime: Runtime, owner: str, session_id: str, after: int, limit: int, seconds: float
) -> list[SessionTurn]:
    await sessions.get(runtime.db, session_id, owner)
    with runtime.notifications.subscribe(events.session_topic(session_id)) as new_turns:
        found = await turns.of_session(runtime.db, session_id, after, limit)
        if found or not seconds:
            return found
        await new_turns.wait(seconds)
    return await turns.of_session(runtime.db, session_id, after, limit)


async def events_of(runtime: Runtime, turn_id: str, last: int) -> AsyncIterator[Event]:
    """Those after the event `last`, up to the end. If Postgres goes away they break off, and the client resumes."""
    with suppress(UnavailableError):
        async for event in _events(runtime, turn_id, last):
            yield event


async def _events(runtime: Runtime, turn_id: str, last: int) -> AsyncIterator[Event]:
    with runtime.notifications.subscribe(events.topic(turn_id)) as subscription:
        at_start = await turns.progress(runtime.db, turn_id)
        notifications: list[Any] = [None]
        was_explained = False
        while True:
            for event in events.live_in(notifications, turn_id):
                yield event

            stored = events.carried(notifications, last, turn_id)
            if stored is None:
                stored = await events.after(runtime.db, turn_id, last, _PAGE)
            if at_start.finished_at and not stored:  # the client asked from past the end
                stored = [Event(None, turn_id, "end", {})]
            for event in stored:
                last = event.id or last
                if event.kind == "merged":
                    async for later in _events(runtime, event.data["into"], last):
                        yield later
                    return
                if event.kind == "end":
                    yield replace(event, data=vars(await turns.report(runtime.db, turn_id)))
                    return
                yield event

            notifications = [None]
            if not last and not was_explained:
                was_explained = True
                if not await subscription.wait(_EXPLAIN_AFTER_SECONDS):
                    yield Event(None, turn_id, "notice", {"text": await _why_not_started(runtime.db, at_start)})
            elif len(stored) < _PAGE:
                notifications = await subscription.take(_LOOK_AGAIN_SECONDS)


async def _why_not_started(db: Query, turn: TurnProgress) -> str:
    earlier = [each.id for each in await turns.unfinished(db, turn.session_id) if not each.fanout]
    if turn.id in earlier[1:]:
        return f"Waiting for {earlier[0]}, which came first in this session."
    if await admissions.is_waiting(db, turn.id):
        return "Waiting for room on a worker. Other turns are running; see stack.max_turns."
    return "Waiting for the turn to get ready: its sandbox, its model or the worker is still starting."
