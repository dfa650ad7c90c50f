"""Messages from chats: who is let in, and what is kept until it has been handled."""

from perdure.core.errors import NotFoundError
from perdure.core.text import one_line
from perdure.messaging import pairing
from perdure.messaging.roster import Roster
from perdure.runtime import intake
from perdure.runtime.process import Runtime
from perdure.schemas.gateway import Incoming, MessageOutcome, OpenedMessage, Receipt
from perdure.schemas.submission import MAX_MESSAGE_CHARACTERS
from perdure.store import gateway_people, inbox, outbox, sessions
from perdure.store.database import Transaction
from perdure.store.inbox import InboxRecord

MESSAGES_A_MINUTE = 60


async def receive(runtime: Runtime, owner: str, platform: str, given: Incoming) -> Receipt:
    roster = await Roster.current(runtime, owner)
    table = roster.settings.platforms().get(platform)
    is_private = given.group is None
    if not table or not (is_private or given.addressed):
        return Receipt(state="ignored")

    message = given.model_copy()
    message.account = table.canonical(given.account)
    message.name = one_line(given.name or given.account)
    message.text = given.text[:MAX_MESSAGE_CHARACTERS]
    async with runtime.db.transaction() as tx:
        if person := roster.speaker(platform, message):
            return await _keep(tx, owner, platform, message, person)
        if table.pairing and is_private:
            await pairing.offer(tx, owner, platform, message)
        return Receipt(state="stranger")


async def _keep(tx: Transaction, owner: str, platform: str, message: Incoming, person: str) -> Receipt:
    count = await inbox.count_last_minute(tx, owner, platform, message.account)
    is_refused = person != owner and count >= MESSAGES_A_MINUTE
    if not await inbox.receive(tx, owner, platform, message, keep=not is_refused):
        return Receipt(state="duplicate")
    if is_refused and count == MESSAGES_A_MINUTE:
        text = f"That is over {MESSAGES_A_MINUTE} messages a minute. Wait a minute, then send the rest again."
        await outbox.post(tx, owner, platform, message.chat, f"limit:{message.id}", text=text)

    holder: dict[str, str | None] = {"account": None, "name": "a group"}
    if message.group is None:
        holder = {"account": message.account, "name": message.name}
    await gateway_people.touch_chat(
        tx, owner=owner, platform=platform, chat=message.chat, person=person, context=message.context, **holder
    )
    return Receipt(state="refused" if is_refused else "stored")


async def open_message(runtime: Runtime, owner: str, message_id: int) -> OpenedMessage:
    waiting, person = await _waiting(runtime, owner, message_id)
    if not person:
        return OpenedMessage(message=waiting.message, person=None)
    async with runtime.db.transaction() as tx:
        session_id = await gateway_people.session_of(tx, owner, person)
        if not session_id:
            session = await intake.open_session(runtime, tx, person, source=waiting.platform)
            session_id = session.id
        await gateway_people.bind(tx, owner, person, session_id)
    asked = await outbox.asked_in(runtime.db, owner, waiting.platform, waiting.chat, person)
    return OpenedMessage(message=waiting.message, person=person, session=session_id, asked=asked)


async def close_message(runtime: Runtime, owner: str, message_id: int, outcome: MessageOutcome) -> None:
    waiting, person = await _waiting(runtime, owner, message_id)
    async with runtime.db.transaction() as tx:
        if person and "session" in outcome.model_fields_set:
            if outcome.session:
                await sessions.get(tx, outcome.session, person)
            await gateway_people.bind(tx, owner, person, outcome.session or None)
        if outcome.reply:
            await outbox.post(tx, owner, waiting.platform, waiting.chat, f"inbox:{message_id}", text=outcome.reply)
        if person and outcome.approval and (turn_id := await outbox.turn_at_top(tx, person, outcome.approval)):
            await outbox.expect(tx, owner, waiting.platform, waiting.chat, turn_id)
        await inbox.mark_handled(tx, message_id)


async def _waiting(runtime: Runtime, owner: str, message_id: int) -> tuple[InboxRecord, str | None]:
    """With its person, if the account is still let in."""
    waiting = await inbox.find(runtime.db, owner, message_id)
    if not waiting:
        raise NotFoundError(f"Message {message_id} has been handled already.")
    roster = await Roster.current(runtime, owner)
    return waiting, roster.speaker(waiting.platform, waiting.message)
