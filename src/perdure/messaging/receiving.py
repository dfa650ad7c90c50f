"""Messages from chats: who is let in, and what is kept until it has been handled."""

from perdure.core.errors import NotFoundError
from perdure.core.settings.gateway import PlatformSettings
from perdure.core.text import one_line
from perdure.messaging import gathering, pairing
from perdure.messaging.roster import Roster
from perdure.runtime import intake
from perdure.runtime.process import Runtime
from perdure.schemas.gateway import Incoming, MessageOutcome, OpenedMessage, Receipt
from perdure.schemas.submission import MAX_MESSAGE_CHARACTERS
from perdure.store import gateway_people, inbox, outbox, sessions, turns
from perdure.store.database import Query, Transaction
from perdure.store.inbox import InboxRecord

MESSAGES_A_MINUTE = 60


async def receive(runtime: Runtime, owner: str, platform: str, given: Incoming) -> Receipt:
    roster = await Roster.current(runtime, owner)
    table = roster.settings.platforms().get(platform)
    is_private = given.group is None
    # In a group, only the first piece of an album or a paste has the mention.
    if not table or not (is_private or given.addressed or gathering.wants_more(given)):
        return Receipt(state="ignored")

    message = given.model_copy(deep=True)
    message.name = one_line(given.name or given.account)
    message.text = given.text[:MAX_MESSAGE_CHARACTERS]
    for quote in filter(None, [message.reply_to, *message.forwarded]):
        quote.text = quote.text[:MAX_MESSAGE_CHARACTERS]
    async with runtime.db.transaction() as tx:
        message.account = await _account(tx, roster, platform, table, given)
        if person := roster.speaker(platform, message):
            return await _keep(tx, roster, platform, table, message, person)
        if table.pairing and is_private:
            await pairing.offer(tx, owner, platform, message)
        return Receipt(state="stranger" if is_private or given.addressed else "ignored")


async def _account(tx: Transaction, roster: Roster, platform: str, table: PlatformSettings, message: Incoming) -> str:
    """The id by which the sender is known. People can hide their number later, so the other ids are remembered."""
    shown = [table.canonical(each) for each in (message.account, *message.aliases)]
    earlier = await gateway_people.account_of(tx, roster.owner, platform, shown[0]) if len(shown) == 1 else None
    account = roster.known_as(platform, [*shown, earlier] if earlier else shown)
    if not earlier and roster.person(platform, account):
        for alias in set(shown) - {account}:
            await gateway_people.save_alias(tx, roster.owner, platform, alias, account)
    return account


async def _keep(
    tx: Transaction, roster: Roster, platform: str, table: PlatformSettings, message: Incoming, person: str
) -> Receipt:
    owner = roster.owner
    waiting = await inbox.gathering(tx, owner, platform, message.chat)
    whole = waiting and gathering.joined(waiting, message)
    if not whole and message.group is not None and not message.addressed:
        return Receipt(state="ignored")
    if message.edits and await inbox.changes_nothing(tx, owner, platform, message):
        return Receipt(state="duplicate")

    count = await inbox.count_last_minute(tx, owner, platform, message.account)
    part_of = waiting.id if waiting and whole else None
    row_id = await inbox.add(tx, owner, platform, message, part_of)
    if not row_id:
        return Receipt(state="duplicate")
    await _note_chat(tx, roster, platform, message, person)
    if person != owner and count >= MESSAGES_A_MINUTE:
        if count == MESSAGES_A_MINUTE:
            text = f"That is over {MESSAGES_A_MINUTE} messages a minute. Wait a minute, then send the rest again."
            await outbox.post(tx, owner, platform, message.chat, f"limit:{message.id}", text=text)
        return Receipt(state="refused")

    wait = gathering.wait_after(message, roster.settings.gather_seconds if table.gathers else 0)
    await inbox.keep(tx, part_of or row_id, whole or message, wait, gathering.wants_more(message))
    return Receipt(state="stored")


async def _note_chat(tx: Transaction, roster: Roster, platform: str, message: Incoming, person: str) -> None:
    is_private = message.group is None
    await gateway_people.touch_chat(
        tx,
        owner=roster.owner,
        platform=platform,
        chat=message.chat,
        person=person,
        context=message.context,
        account=message.account if is_private else None,
        name=message.name if is_private else "a group",
        is_thread=is_private and bool(message.thread_id) and roster.settings.thread_sessions,
    )


async def open_message(runtime: Runtime, owner: str, message_id: int) -> OpenedMessage:
    waiting, person = await _waiting(runtime, owner, message_id)
    if not person:
        return OpenedMessage(message=waiting.message, person=None)
    place = (owner, person, waiting.platform, waiting.chat)
    async with runtime.db.transaction() as tx:
        if session_id := await gateway_people.session_of(tx, *place):
            session = await sessions.get(tx, session_id)
        else:
            session = await intake.open_session(runtime, tx, person, source=waiting.platform)
        await gateway_people.bind(tx, *place, session.id)
    return OpenedMessage(
        message=await _with_reply_recalled(runtime.db, owner, person, waiting),
        person=person,
        session=session.id,
        is_first=not session.turn_count or await inbox.is_first_in_chat(runtime.db, owner, waiting),
        asked=await outbox.asked_in(runtime.db, owner, person, waiting),
    )


async def _with_reply_recalled(db: Query, owner: str, person: str, waiting: InboxRecord) -> Incoming:
    """Some platforms give only the id of what a message replies to, and keep no history."""
    reply_to = waiting.message.reply_to
    if not reply_to or not reply_to.is_empty:
        return waiting.message
    chat = (owner, waiting.platform, waiting.chat)
    found = await outbox.quote(db, *chat, reply_to.id) or await inbox.quote(db, *chat, person, reply_to.id)
    return waiting.message.model_copy(update={"reply_to": found or reply_to})


async def close_message(runtime: Runtime, owner: str, message_id: int, outcome: MessageOutcome) -> None:
    waiting, person = await _waiting(runtime, owner, message_id)
    async with runtime.db.transaction() as tx:
        if person and "session" in outcome.model_fields_set:
            if outcome.session:
                await sessions.get(tx, outcome.session, person)
            await gateway_people.bind(tx, owner, person, waiting.platform, waiting.chat, outcome.session or None)
        if outcome.reply:
            key = f"inbox:{message_id}"
            await outbox.post(tx, owner, waiting.platform, waiting.chat, key, text=outcome.reply, answers=message_id)
        if person and outcome.approval and (turn_id := await outbox.turn_at_top(tx, person, outcome.approval)):
            await outbox.expect(tx, owner, waiting.platform, waiting.chat, turn_id)
        if person and outcome.turn:
            await turns.progress(tx, outcome.turn, person)
            await outbox.expect(tx, owner, waiting.platform, waiting.chat, outcome.turn)
        await inbox.mark_handled(tx, message_id)


async def _waiting(runtime: Runtime, owner: str, message_id: int) -> tuple[InboxRecord, str | None]:
    """With its person, if the account is still let in."""
    waiting = await inbox.take(runtime.db, owner, message_id)
    if not waiting:
        raise NotFoundError(f"Message {message_id} has been handled already.")
    roster = await Roster.current(runtime, owner)
    return waiting, roster.speaker(waiting.platform, waiting.message)
