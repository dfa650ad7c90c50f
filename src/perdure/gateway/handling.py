"""What becomes of a stored message: a decision, a command or a turn."""

import logging
import re
from typing import Any

from perdure import slash
from perdure.client import Client
from perdure.core.errors import NotFoundError, PerdureError, SettingsError, UnavailableError, UsageError
from perdure.core.settings import Settings
from perdure.core.text import chosen
from perdure.gateway.adapter import Adapter
from perdure.gateway.attachments import unpack
from perdure.gateway.rights import message_options
from perdure.schemas.gateway import AskedInChat, Incoming, MessageOutcome, OpenedMessage
from perdure.slash.markdown import code

log = logging.getLogger(__name__)
_OWN_COMMANDS = ("approve", "deny", "answer", "link", "start")
_OWN_HELP = """
- `/approve [ID] [always]`, `/deny [ID] [REASON]` Decide on a risky action.
- `/answer ID TEXT` Answer a question.
- `/link [CODE]` Join your accounts on two platforms."""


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
    if not message.attachments and (outcome := await _run_command(client, chat, platform, opened)):
        return outcome
    folder = client.home.path / "workspaces" / person / "received" / str(number)
    text, images = await unpack(client.home, settings.gateway.voice, adapter, message, folder)
    questions = [asked for asked in opened.asked if asked.kind == "question" and asked.session == chat.session]
    if questions and not images:
        return await _answer(chat, f"{questions[0].id} {text}", questions)
    if message.group is not None:
        text = f"{message.name}: {text}"
    await chat.send(text, images=images)
    return MessageOutcome()


async def _run_command(client: Client, chat: slash.Chat, platform: str, opened: OpenedMessage) -> MessageOutcome | None:
    """Returns None if the message is not a command."""
    line = _with_slash(opened.message.text.strip())
    name, argument = slash.parse(line) or ("", "")
    if name == "start":
        return MessageOutcome(reply="Send a message to begin. /help lists the commands.")
    if name == "link":
        return MessageOutcome(reply=await _link(client, platform, opened.message, argument))
    if name == "answer":
        return await _answer(chat, argument, opened.asked)
    if name in ("approve", "deny"):
        return await _decide(chat, name, argument, opened.asked)
    reply = await slash.dispatch(chat, line)
    if not reply:
        return None
    text = reply.text
    if name == "help":
        text += _OWN_HELP
    if chat.session != opened.session:
        return MessageOutcome(reply=text, session=chat.session)
    return MessageOutcome(reply=text)


def _with_slash(line: str) -> str:
    """Slack and Matrix clients keep a leading slash for themselves, so !help stands for /help."""
    found = re.match(r"!(\w+)", line)
    if found and found[1] in (*_OWN_COMMANDS, *slash.commands()):
        return f"/{line[1:]}"
    return line


def _id_and_rest(argument: str) -> tuple[str, str]:
    words = [*argument.split(maxsplit=1), "", ""]
    return words[0], words[1]


async def _answer(chat: slash.Chat, argument: str, asked: list[AskedInChat]) -> MessageOutcome:
    question, text = _id_and_rest(argument)
    if not text:
        raise UsageError("Usage: /answer ID TEXT")
    choices: list[str] = next((each.choices for each in asked if each.id == question), [])
    await chat.client.approvals.answer(question, chosen(text, choices))
    return MessageOutcome(approval=question)


async def _decide(chat: slash.Chat, verb: str, argument: str, asked: list[AskedInChat]) -> MessageOutcome:
    if not chat.home_owner:
        raise UsageError("Only the owner decides that, in a private chat.")
    always = verb == "approve" and "always" in argument.lower().split()
    approval, reason = _id_and_rest(re.sub(r"(?i)\balways\b", "", argument) if always else argument)
    if not approval:  # only what was shown in this chat can be decided without naming it
        waiting = [each.id for each in asked if each.kind != "question"]
        if len(waiting) != 1:
            raise UsageError(f"{len(waiting)} approvals are waiting here. Name one: /{verb} ID")
        approval = waiting[0]
    if verb == "approve":
        decided = await chat.client.approvals.approve(approval, always=always)
    else:
        decided = await chat.client.approvals.deny(approval, reason)
    about = code(decided.subject[:200])
    if decided.kind == "budget":
        about = "more money"
    if always:
        about += ", from now on"
    return MessageOutcome(reply=f"{decided.state.title()}: {about}", approval=decided.id)


async def _link(client: Client, platform: str, message: Incoming, given: str) -> str:
    if message.group is not None:
        raise UsageError("/link works only in a private chat.")
    link = await client.pairing.link(platform, message.account, given)
    if given:
        return "Linked. Both accounts now share one memory and one conversation."
    return f"Within ten minutes, send `/link {link.code}` from your other account. Whoever does so becomes you."
