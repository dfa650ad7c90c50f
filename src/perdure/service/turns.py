"""Submitting, following and stopping turns."""

import time
from collections.abc import AsyncIterator
from typing import Annotated, Any

from pydantic import Field
from starlette.responses import Response

from perdure.core.disk import require_room
from perdure.core.errors import DiskFullError, UnavailableError, UsageError
from perdure.runtime import intake
from perdure.schemas.submission import Submission
from perdure.service.routing import Caller, event_stream, route
from perdure.store import events, turns
from perdure.store.database import Row

_PAGE = 500
_KEEP_ALIVE_SECONDS = 5
_USAGE = (
    "prompt_tokens",
    "completion_tokens",
    "cached_tokens",
    "cache_write_tokens",
    "cost",
    "unpriced_calls",
    "steps",
)


def turn_view(row: Row) -> dict[str, Any]:
    """`row` has the totals, as from `turns.report`."""
    usage = {name: row[name] for name in _USAGE}
    held_up = row["awaits_money"] and row["status"] == "running"
    return {
        "session": row["session_id"],
        "turn": row["id"],
        "status": "waiting" if held_up else row["status"],
        "reply": row["reply"],
        "error": row["error"],
        "usage": usage | {"total_tokens": row["prompt_tokens"] + row["completion_tokens"]},
    }


async def _answering(caller: Caller, turn: str) -> Row:
    """A message that steered a running turn is answered by that turn."""
    row = await turns.progress(caller.db, turn, caller.owner)
    return await turns.progress(caller.db, row["merged_into"]) if row["merged_into"] else row


async def keyed(caller: Caller, body: Submission) -> Submission:
    """The submission under its Idempotency-Key, once it is known to refer to no one else's turn."""
    if body.profile.extends:
        await turns.progress(caller.db, body.profile.extends, caller.owner)
    return body.model_copy(update={"key": caller.key or body.key})


@route("POST", "/v1/turns", keyed=True)
async def submit(caller: Caller, body: Submission) -> dict[str, Any]:
    """Queue a message. Once this answers, the message is stored and will be answered."""
    body = await keyed(caller, body)
    async with caller.db.transaction() as tx:
        # Postgres may still find room for a message that Temporal has none to work on.
        try:
            require_room(caller.runtime.home)
        except DiskFullError:
            if not (body.key and await turns.with_key(tx, caller.owner, body.key)):
                raise
        turn = await intake.submit(caller.runtime, tx, caller.owner, body)
        return turn_view(await turns.report(tx, turn.id))


@route("GET", "/v1/turns/{turn}")
async def show(caller: Caller, turn: str, wait: Annotated[float, Field(ge=0, le=300)] = 0) -> dict[str, Any]:
    """A turn as it stands, after waiting up to `wait` seconds for it to end."""
    deadline = time.monotonic() + wait
    with caller.runtime.notifications.subscribe(events.END_TOPIC) as endings:
        while not (row := await _answering(caller, turn))["finished_at"] and (left := deadline - time.monotonic()) > 0:
            while not {None, row["id"]} & {*await endings.take(min(left, 2))} and time.monotonic() < deadline:
                pass
    return turn_view(await turns.report(caller.db, row["id"]))


@route("POST", "/v1/turns/{turn}/stop")
async def stop(caller: Caller, turn: str) -> dict[str, Any]:
    """Stop a turn, its commands and its sub-agents, and drop the messages that wait to steer it."""
    row = await _answering(caller, turn)
    async with caller.db.transaction() as tx:
        # What was meant to steer it must not run in its place.
        for steering in await turns.steering(tx, row["session_id"]) if row["status"] in ("running", "waiting") else []:
            await turns.request_stop(tx, steering["id"])
        await turns.request_stop(tx, row["id"])
    return turn_view(await turns.report(caller.db, row["id"]))


@route("GET", "/v1/turns/{turn}/events")
async def follow(caller: Caller, turn: str) -> Response:
    """A turn's events, up to its end. Resumes after the Last-Event-ID header."""
    last = caller.request.headers.get("last-event-id", "0")
    if not (last.isascii() and last.isdigit() and len(last) < 19):
        raise UsageError("Last-Event-ID must be the id of an event.")
    return event_stream(_events(caller, (await _answering(caller, turn))["id"], int(last)))


async def _events(caller: Caller, turn: str, last: int) -> AsyncIterator[dict[str, Any] | None]:
    try:
        with caller.runtime.notifications.subscribe(events.topic(turn)) as subscription:
            notifications: list[Any] = [None]
            state = await turns.progress(caller.db, turn)
            while True:
                for live in (item for item in notifications if item and "id" not in item):
                    yield {"id": None, "turn": turn, **live}
                if (rows := events.carried(notifications, last)) is None:
                    rows = await events.after(caller.db, turn, last, _PAGE)
                for row in rows:
                    last = row["id"]
                    if row["kind"] == "merged":
                        async for event in _events(caller, row["data"]["into"], last):
                            yield event
                        return
                    if row["kind"] == "end":
                        row["data"] = turn_view(await turns.report(caller.db, turn))
                    yield {"turn": turn, **row}
                    if row["kind"] == "end":
                        return
                if state["finished_at"] and not rows:  # the client asked from past the end
                    yield {
                        "id": None,
                        "turn": turn,
                        "kind": "end",
                        "data": turn_view(await turns.report(caller.db, turn)),
                    }
                    return
                if not rows and None in notifications:
                    yield None
                notifications = [None] if len(rows) == _PAGE else await subscription.take(_KEEP_ALIVE_SECONDS)
    except UnavailableError:
        return  # the client resumes from its last event
