"""The gateway's inbox: who is let in, and what is kept until it has been handled."""

from datetime import timedelta
from typing import Any

from pydantic import BaseModel

from perdure.core import settings as config
from perdure.core.errors import NotFoundError
from perdure.core.text import one_line
from perdure.messaging.roster import Roster
from perdure.runtime import intake
from perdure.schemas.gateway import Incoming
from perdure.schemas.submission import MAX_MESSAGE_CHARACTERS
from perdure.service.routing import Caller, route
from perdure.store import gateway_mail, gateway_people, sessions
from perdure.store.database import Row, Transaction

MESSAGES_A_MINUTE = 60
OPEN_PAIRING_CODES = 10


class Outcome(BaseModel):
    reply: str = ""
    session: str | None = None
    approval: str | None = None  # one that was decided here, so that its turn's result comes here too


class Cursor(BaseModel):
    cursor: str


async def roster_of(caller: Caller) -> Roster:
    return await Roster.load(caller.db, caller.owner, config.load(caller.runtime.home).gateway)


@route("POST", "/v1/gateway/inbox/{platform}")
async def receive(caller: Caller, platform: str, body: Incoming) -> dict[str, str]:
    """Store a message. Once this answers, the platform may be told that it has arrived."""
    roster = await roster_of(caller)
    owner = caller.owner
    if not (table := roster.settings.platforms().get(platform)) or (body.group is not None and not body.addressed):
        return {"state": "ignored"}
    body.account, body.name = table.canonical(body.account), one_line(body.name or body.account)
    body.text = caller.runtime.secrets.redact(body.text[:MAX_MESSAGE_CHARACTERS])
    person = roster.speaker(platform, body)
    async with caller.db.transaction() as tx:
        if not person:
            if table.pairing and body.group is None:
                await _offer_pairing(tx, owner, platform, body)
            return {"state": "stranger"}
        count = await gateway_mail.recent_count(tx, owner, platform, body.account)
        refused = person != owner and count >= MESSAGES_A_MINUTE
        place = {"owner": owner, "platform": platform, "chat": body.chat}
        message = None if refused else body.model_dump()
        if not await gateway_mail.receive(tx, **place, message_id=body.id, account=body.account, message=message):
            return {"state": "duplicate"}
        if refused and count == MESSAGES_A_MINUTE:
            text = f"That is over {MESSAGES_A_MINUTE} messages a minute. Wait a minute, then send the rest again."
            await gateway_mail.post(tx, owner, platform, body.chat, f"limit:{body.id}", text=text)
        account, name = (body.account, body.name) if body.group is None else (None, "a group")
        await gateway_people.touch_chat(tx, **place, account=account, person=person, name=name, context=body.context)
    return {"state": "refused" if refused else "stored"}


async def _offer_pairing(tx: Transaction, owner: str, platform: str, message: Incoming) -> None:
    """A stranger is answered once an hour, and only so many strangers at a time."""
    waiting = [
        row["account"] for row in await gateway_people.codes(tx, owner, "pairing") if row["platform"] == platform
    ]
    if message.account in waiting or len(waiting) >= OPEN_PAIRING_CODES:
        return
    holder = {"platform": platform, "account": message.account, "name": message.name, "chat": message.chat}
    code = await gateway_people.issue_code(tx, owner, "pairing", timedelta(hours=1), **holder)
    text = f"This agent is private. To let you in, its owner runs this within an hour: `perdure pairing approve {code}`"
    await gateway_mail.post(tx, owner, platform, message.chat, f"pairing:{code}", text=text)


async def _waiting(caller: Caller, message: int) -> tuple[Row, Roster, str | None]:
    if not (row := await gateway_mail.incoming(caller.db, caller.owner, message)):
        raise NotFoundError(f"Message {message} has been handled already.")
    roster = await roster_of(caller)
    return row, roster, roster.speaker(row["platform"], Incoming(**row["message"]))


@route("POST", "/v1/gateway/messages/{message}/open")
async def open_message(caller: Caller, message: int) -> dict[str, Any]:
    """A stored message with its person (null if no longer let in), session, and what its chat has been asked."""
    row, _, person = await _waiting(caller, message)
    if not person:
        return {"message": row["message"], "person": None}
    async with caller.db.transaction() as tx:
        if not (session := await gateway_people.session_of(tx, caller.owner, person)):
            session = (await intake.open_session(caller.runtime, tx, person, source=row["platform"])).id
        await gateway_people.bind(tx, caller.owner, person, session)
    asked = await gateway_mail.asked_in(caller.db, caller.owner, row["platform"], row["chat"], person)
    return {"message": row["message"], "person": person, "session": session, "asked": asked}


@route("POST", "/v1/gateway/messages/{message}/close")
async def close_message(caller: Caller, message: int, body: Outcome) -> None:
    """Mark a message as handled. If `session` is given, even as null, the person's chats move to it."""
    row, _, person = await _waiting(caller, message)
    place = (caller.owner, row["platform"], row["chat"])
    async with caller.db.transaction() as tx:
        if person and "session" in body.model_fields_set:
            session = (await sessions.get(tx, body.session, person)).id if body.session else None
            await gateway_people.bind(tx, caller.owner, person, session)
        if body.reply:
            await gateway_mail.post(tx, *place, f"inbox:{message}", text=caller.runtime.secrets.redact(body.reply))
        if person and body.approval and (turn := await gateway_mail.turn_at_top(tx, person, body.approval)):
            await gateway_mail.expect(tx, *place, turn)
        await gateway_mail.handled(tx, message)


@route("GET", "/v1/gateway/cursors/{platform}")
async def cursor(caller: Caller, platform: str) -> str | None:
    """How far a platform's history has been read."""
    return await gateway_mail.cursor(caller.db, caller.owner, platform)


@route("PUT", "/v1/gateway/cursors/{platform}")
async def save_cursor(caller: Caller, platform: str, body: Cursor) -> None:
    """Record how far a platform's history has been read."""
    await gateway_mail.save_cursor(caller.db, caller.owner, platform, body.cursor)
