"""The gateway's outbox. It is filled from the rows of turns and approvals, so no crash can lose a reply."""

import base64
import re
from collections.abc import AsyncIterator
from typing import Any, Literal
from uuid import UUID

from pydantic import BaseModel
from starlette.responses import Response

from perdure.core.errors import ConflictError, NotFoundError, UsageError
from perdure.core.text import clip
from perdure.messaging.roster import Roster
from perdure.schemas.gateway import UndeliveredMessage
from perdure.service.gateway_inbox import roster_of
from perdure.service.routing import Caller, event_stream, route
from perdure.store import events, gateway_mail
from perdure.store.database import Row, Transaction

SILENT = "[SILENT]"
_GUEST_WAITS = "I have reached my spending limit. I will answer when my owner allows more, or the limit starts anew."
MOST_LISTED = 100


class Progress(BaseModel):
    state: Literal["sent", "failed"] | None = None
    pieces_sent: int | None = None
    unconfirmed_sends: int | None = None
    unconfirmed_piece: int | None = None
    draft: str | None = None
    error: str | None = None


@route("POST", "/v1/gateway/work")
async def work(caller: Caller) -> dict[str, list[Row]]:
    """For each chat: the next message to handle, the next to send, and the next turn whose reply is expected."""
    roster = await roster_of(caller)
    owner = caller.owner
    async with caller.db.transaction() as tx:
        await _route_turns(tx, roster)
        await _post_approvals(tx, roster)
        for row in await gateway_mail.ended_turns(tx, owner):
            await gateway_mail.fill(tx, row["id"], caller.runtime.secrets.redact(_outcome(row)))
            if row["merged_into"]:  # it steered a turn, which may have begun in the terminal
                await gateway_mail.expect(tx, owner, row["platform"], row["chat"], row["merged_into"])
        return {
            "inbox": await gateway_mail.unhandled(tx, owner),
            "outbox": await gateway_mail.outgoing(tx, owner, "pending"),
            "expected": await gateway_mail.outgoing(tx, owner, "expected"),
        }


@route("GET", "/v1/gateway/news")
async def news(caller: Caller) -> Response:
    """An event whenever a turn ends, and one a second in any case."""

    async def items() -> AsyncIterator[dict[str, Any]]:
        with caller.runtime.notifications.subscribe(events.END_TOPIC) as endings:
            while True:
                yield {"kind": "look"}
                await endings.take(1)

    return event_stream(items())


@route("POST", "/v1/gateway/outbox/{message}")
async def advance(caller: Caller, message: UUID, body: Progress) -> Row:
    """Record how far a message has got, and return how it stands."""
    body.error = body.error and caller.runtime.secrets.redact(body.error)[:1000]
    if not (row := await gateway_mail.advance(caller.db, caller.owner, message, body.model_dump(exclude_none=True))):
        raise NotFoundError(f"There is no outgoing message {message}.")
    return row


@route("GET", "/v1/gateway/outbox/{message}/file")
async def file(caller: Caller, message: UUID) -> str:
    """An outgoing message's file, in Base64."""
    return base64.b64encode(await gateway_mail.file(caller.db, caller.owner, message) or b"").decode()


@route("GET", "/v1/gateway/backlog")
async def backlog(caller: Caller) -> list[Row]:
    """For each platform, how many messages wait and how many were refused."""
    return await gateway_mail.backlog(caller.db, caller.owner)


@route("GET", "/v1/gateway/outbox")
async def undelivered(caller: Caller) -> list[UndeliveredMessage]:
    """Up to 100 messages that wait or were given up."""
    return await gateway_mail.undelivered(caller.db, caller.owner, MOST_LISTED)


@route("POST", "/v1/gateway/outbox/{message}/retry")
async def retry(caller: Caller, message: str) -> UndeliveredMessage:
    """Send a message again, and return it as it was. The start of its id is enough."""
    found = await _undelivered(caller, message)
    if not found.chat:
        raise ConflictError(f"That message has no chat to go to. Remove it with: perdure gateway drop {message}")
    await gateway_mail.retry(caller.db, found.id)
    return found


@route("POST", "/v1/gateway/outbox/{message}/drop")
async def drop(caller: Caller, message: str) -> UndeliveredMessage:
    """Give up a message for good, so that its chat goes on, and return it as it was. The start of its id is enough."""
    found = await _undelivered(caller, message)
    await gateway_mail.drop(caller.db, caller.owner, found.id)
    return found


async def _undelivered(caller: Caller, id_start: str) -> UndeliveredMessage:
    found = await gateway_mail.undelivered(caller.db, caller.owner, 2, id_start.lower())
    if not found:
        raise NotFoundError(f"No message {id_start} waits or has failed. `perdure gateway status` lists those that do.")
    if len(found) > 1:
        raise UsageError(f"Several ids start with {id_start}. `perdure gateway status --json` gives them in full.")
    return found[0]


async def _route_turns(tx: Transaction, roster: Roster) -> None:
    for turn in await gateway_mail.unrouted_turns(tx, roster.people()):
        target = turn["target"] or f"session:{turn['session_id']}"
        place = roster.resolve(turn["owner"], target[:600])
        if not place and target.startswith("session:"):  # its chat has moved on to another session
            last = await gateway_mail.last_place(tx, roster.owner, target.removeprefix("session:"))
            place = last if last in roster.places(turn["owner"]) else None
        if place:
            await gateway_mail.expect(tx, roster.owner, *place, turn["id"])
            continue
        # A session with no chat is nothing unusual. The row only keeps the turn from being looked at again.
        platform = target.partition(":")[0][:40]
        ending = {"state": "sent"} if platform == "session" else {"state": "failed", "error": f"No chat for {target}."}
        await gateway_mail.post(tx, roster.owner, platform, "", f"turn:{turn['id']}", turn_id=turn["id"], **ending)


async def _post_approvals(tx: Transaction, roster: Roster) -> None:
    """They go only to chats of the person whom they are for, wherever the turn's reply is to go."""
    for row in await gateway_mail.unsent_approvals(tx, roster.people()):
        own = roster.places(row["owner"])
        place = (row["platform"], row["chat"])
        if place not in own:
            # A guest waits, and nobody at a terminal has seen why.
            for_guest = row["kind"] == "budget" and row["platform"]
            if for_guest:
                await gateway_mail.post(tx, roster.owner, *place, f"wait:{row['id']}", text=_GUEST_WAITS)
            if not own or (not for_guest and row["age"] < roster.settings.forward_approvals_after):
                continue
            place = own[0]
        await gateway_mail.post(tx, roster.owner, *place, f"ask:{row['id']}", text=_prompt(row), approval_id=row["id"])


def _prompt(row: Row) -> str:
    if row["kind"] == "question":
        choices = "".join(f"\n{number}. {choice}" for number, choice in enumerate(row["choices"], 1))
        return f"{row['subject']}\n{choices}\n\nAnswer with `/answer {row['id']} …`"
    # A longer fence than any inside, so that the command cannot pass for Perdure's own words.
    subject = clip(row["subject"], 20_000, "`perdure approvals --json` shows it all")
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", subject))])
    answers = f"`/approve {row['id']}` or `/deny {row['id']}`"
    return f"Approval needed: this {row['reason']}.\n\n{fence}\n{subject}\n{fence}\n\n{answers}"


def _outcome(row: Row) -> str:
    reply = (row["reply"] or "").strip()
    if row["merged_into"] or reply.startswith(SILENT):
        return ""
    job = row["job"] or {}
    if row["status"] == "completed":
        return f"(Late: this was due at {job['due']}.)\n{reply}" if job.get("late") else reply
    subject = f"The job {job['name']}" if job.get("name") else "That"
    return "Stopped." if row["status"] == "cancelled" else f"{subject} failed: {row['error']}"
