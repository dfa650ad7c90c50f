"""What becomes of a stored message: a decision, a command or a turn."""

import asyncio
import logging
from collections.abc import Awaitable
from typing import Any, TypeVar

from perdure import slash
from perdure.client import Client
from perdure.core.errors import NotFoundError, PerdureError, SettingsError, UnavailableError
from perdure.core.settings import Settings
from perdure.gateway import commands, decisions, turn_text
from perdure.gateway.adapter import THREAD_MESSAGES, Adapter
from perdure.gateway.attachments import Unpacker
from perdure.gateway.rights import message_options
from perdure.schemas.gateway import Incoming, MessageOutcome, OpenedMessage, Quote

log = logging.getLogger(__name__)
T = TypeVar("T")
_LOOK_UP_SECONDS = 30
_UNREAD_THREAD = Quote(text="[The earlier messages of this thread could not be fetched.]")


async def handle(client: Client, settings: Settings, adapter: Adapter[Any], platform: str, number: int) -> None:
    """Safe to repeat after a crash: a turn is submitted under the message's number."""
    try:
        opened = await client.gateway.open_message(number)
    except NotFoundError:
        return
    try:
        outcome = await _act(client, settings, adapter, platform, number, opened)
    except UnavailableError:
        raise
    except Exception as error:
        log.warning(
            "%s: message %s was not taken: %s", platform, number, error, exc_info=not isinstance(error, PerdureError)
        )
        outcome = MessageOutcome(reply=_explanation(error, opened.person == client.owner))
    await client.gateway.close_message(number, outcome)


def _explanation(error: Exception, is_owner: bool) -> str:
    """An error in the settings tells of the owner's machine, so nobody else reads it."""
    if isinstance(error, PerdureError) and (is_owner or not isinstance(error, SettingsError)):
        return str(error)
    return "That failed. The reason is in the gateway's log."


async def _act(
    client: Client, settings: Settings, adapter: Adapter[Any], platform: str, number: int, opened: OpenedMessage
) -> MessageOutcome:
    message = opened.message
    person = opened.person
    if not person:
        return MessageOutcome()
    is_owner = person == client.owner
    options = message_options(settings, platform, message, is_owner)
    options |= {"source": platform, "key": f"gateway:{number}"}
    chat = slash.Chat(client.acting_for(person), opened.session, options, home_owner=is_owner)
    if not message.is_readable:
        return MessageOutcome(reply=f"I cannot read {message.unsupported}. Please send text, a photo or a file.")
    if message.is_only_text and (line := commands.in_text(message.text)):
        if message.edits:
            return MessageOutcome(reply="An edit does not run a command. Send it as a new message.")
        return await commands.run(client, chat, platform, opened, line)
    may_decide = message.is_only_text and not message.edits
    if may_decide and (outcome := await decisions.in_plain_words(chat, message.text, opened.asked)):
        return outcome

    question = None if message.edits else decisions.open_question(chat, opened.asked)
    if question and question.is_replied_to:
        message = message.model_copy(update={"reply_to": None})
    elif not question:
        message = await _with_what_came_before(adapter, message, opened.is_first)
    unpacker = Unpacker(client, chat, settings, adapter, f"received/{number}", shows_images=not question)
    text = await turn_text.write(message, unpacker)
    problems = "\n\n".join(unpacker.problems)
    has_only_files = not message.model_copy(update={"attachments": []}).is_readable
    if has_only_files and all(each in unpacker.unfetched for each in message.attachments):
        return MessageOutcome(reply=problems)
    if question:
        answered = await decisions.answer(chat, question.id, text, opened.asked)
        return MessageOutcome(approval=answered.approval, reply=problems or answered.reply)
    if unpacker.heard_a_memo and settings.gateway.voice.reply:
        chat.profile["extra"]["by_voice"] = True
    await chat.send(text, images=unpacker.images)
    return MessageOutcome(reply=problems)


async def _with_what_came_before(adapter: Adapter[Any], message: Incoming, is_first: bool) -> Incoming:
    """These are fetched only now, so that a stranger's message costs no call."""
    reply_to = message.reply_to
    if reply_to and reply_to.is_empty:
        reply_to = await _fetched(adapter.look_up(message, reply_to.id)) or reply_to
    thread = message.thread
    # In private the session hears every message, and in a group only those that address the agent.
    if message.thread_id and not thread and (is_first or message.group is not None):
        earlier = await _fetched(adapter.thread(message))
        thread = [_UNREAD_THREAD] if earlier is None else _unseen(earlier, is_first)
    return message.model_copy(update={"reply_to": reply_to, "thread": thread})


def _unseen(thread: list[Quote], is_first: bool) -> list[Quote]:
    """Of a long thread, the first message and the latest ones."""
    if not is_first:
        answered = [position for position, each in enumerate(thread, 1) if each.by_agent]
        thread = thread[max(answered, default=0) :]
    left_out = len(thread) - THREAD_MESSAGES
    if left_out <= 0:
        return thread
    return [thread[0], Quote(text=f"[{left_out} messages are left out.]"), *thread[1 + left_out :]]


async def _fetched(call: Awaitable[T]) -> T | None:
    try:
        return await asyncio.wait_for(call, _LOOK_UP_SECONDS)
    except Exception as error:
        log.warning("An earlier message cannot be fetched: %s: %s", type(error).__name__, error)
        return None
