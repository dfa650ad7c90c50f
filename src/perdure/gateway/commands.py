"""Commands in a chat: the slash commands of every way in, and the gateway's own."""

import re

from perdure import slash
from perdure.client import Client
from perdure.core.errors import UsageError
from perdure.gateway import decisions
from perdure.schemas.gateway import Incoming, MessageOutcome, OpenedMessage

_OWN = {
    "approve": "Allow a risky action.",
    "deny": "Refuse a risky action.",
    "answer": "Answer a question.",
    "link": "Join your accounts on two platforms.",
}
_OWN_HELP = """
- `/approve [ID] [always]`, `/deny [ID] [REASON]` Decide on a risky action.
- `/answer ID TEXT` Answer a question.
- `/link [CODE]` Join your accounts on two platforms."""
_MOST_USED = ("new", "stop", "steer", "approve", "deny", "help")


def menu() -> dict[str, str]:
    """Each command's summary, by its name."""
    every = {name: command.summary for name, command in slash.commands().items()} | _OWN
    return {name: every[name] for name in (*_MOST_USED, *every)}


def in_text(text: str) -> str | None:
    """The command that a text is. Slack and Matrix clients keep a leading slash for themselves, so !help is /help."""
    line = text.strip()
    found = re.match(r"!(\w+)", line)
    if found and found[1] in ("start", *menu()):
        line = f"/{line[1:]}"
    return line if slash.parse(line) else None


async def run(client: Client, chat: slash.Chat, platform: str, opened: OpenedMessage, line: str) -> MessageOutcome:
    name, argument = slash.parse(line) or ("", "")
    if name == "start":
        return MessageOutcome(reply="Send a message to begin. /help lists the commands.")
    if name == "link":
        return MessageOutcome(reply=await _link(client, platform, opened.message, argument))
    if name == "answer":
        return await decisions.answer_by_command(chat, argument, opened.asked)
    if name in ("approve", "deny"):
        return await decisions.decide_by_command(chat, name == "approve", argument, opened.asked)
    stopped = await chat.unfinished() if name == "stop" else []
    reply = await slash.dispatch(chat, line)
    if stopped:  # its end says so, wherever it began
        return MessageOutcome(turn=stopped[0])
    text = reply.text if reply else ""
    if name == "help":
        text += _OWN_HELP
    if chat.session != opened.session:
        return MessageOutcome(reply=text, session=chat.session)
    return MessageOutcome(reply=text)


async def _link(client: Client, platform: str, message: Incoming, given: str) -> str:
    if message.group is not None:
        raise UsageError("/link works only in a private chat.")
    link = await client.pairing.link(platform, message.account, given)
    if given:
        return "Linked. Both accounts now share one memory and one conversation."
    return f"Within ten minutes, send `/link {link.code}` from your other account. Whoever does so becomes you."
