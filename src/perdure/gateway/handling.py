"""What becomes of a stored message: a decision, a command or a turn."""

import logging
import re
from typing import Any

from perdure import slash
from perdure.client import Client
from perdure.core.errors import NotFoundError, PerdureError, SettingsError, UnavailableError, UsageError
from perdure.core.settings import Settings
from perdure.gateway.adapter import Adapter
from perdure.gateway.attachments import unpack
from perdure.schemas.gateway import Incoming
from perdure.slash.markdown import code

log = logging.getLogger(__name__)
Row = dict[str, Any]
_OWN_COMMANDS = ("approve", "deny", "answer", "link", "start")
_OWN_HELP = """
- `/approve [ID]`, `/deny [ID] [REASON]` Decide on a risky action.
- `/answer ID TEXT` Answer a question.
- `/link [CODE]` Join your accounts on two platforms."""
_ISOLATED = ("docker", "modal", "daytona", "vercel")


async def handle(client: Client, settings: Settings, adapter: Adapter[Any], platform: str, number: int) -> None:
    """Safe to repeat after a crash: a turn is submitted under the message's number."""
    path = f"/v1/gateway/messages/{number}"
    try:
        opened = await client.request("POST", f"{path}/open", repeatable=True)
    except NotFoundError:
        return
    try:
        outcome = await _act(client, settings, adapter, platform, number, opened) if opened["person"] else {}
    except UnavailableError:
        raise
    except Exception as error:
        expected = isinstance(error, PerdureError)
        log.warning("%s: message %s was not taken: %s", platform, number, error, exc_info=not expected)
        # An error in the settings tells of the owner's machine.
        shown = expected and (opened["person"] == client.owner or not isinstance(error, SettingsError))
        outcome = {"reply": str(error) if shown else "That failed. The reason is in the gateway's log."}
    await client.request("POST", f"{path}/close", outcome, repeatable=True)


async def _act(
    client: Client, settings: Settings, adapter: Adapter[Any], platform: str, number: int, opened: Row
) -> Row:
    message = Incoming(**opened["message"])
    person = opened["person"]
    options = {"source": platform, "key": f"gateway:{number}"}
    options |= _rights(settings, platform, message, person == client.owner)
    chat = slash.Chat(client.acting_for(person), opened["session"], options, home_owner=person == client.owner)
    line = message.text.strip()
    # Slack and Matrix clients keep a leading slash for themselves.
    if (bang := re.match(r"!(\w+)", line)) and bang[1] in (*_OWN_COMMANDS, *slash.commands()):
        line = f"/{line[1:]}"
    name, argument = (not message.attachments and slash.parse(line)) or ("", "")
    if name == "start":
        return {"reply": "Send a message to begin. /help lists the commands."}
    if name == "link":
        return {"reply": await _link(client, platform, message, argument)}
    if name in _OWN_COMMANDS:
        return await _decide(chat, name, argument, opened["asked"])
    if name and (reply := await slash.dispatch(chat, line)):
        moved = {} if chat.session == opened["session"] else {"session": chat.session}
        return {"reply": reply.text + _OWN_HELP * (name == "help")} | moved
    folder = client.home.path / "workspaces" / person / "received" / str(number)
    text, images = await unpack(client.home, settings.gateway.voice, adapter, message, folder)
    questions = [row for row in opened["asked"] if row["kind"] == "question" and row["session"] == chat.session]
    if questions and not images:
        return await _decide(chat, "answer", f"{questions[0]['id']} {text}", questions)
    await chat.send(text if message.group is None else f"{message.name}: {text}", images=images)
    return {}


def _rights(settings: Settings, platform: str, message: Incoming, is_owner: bool) -> Row:
    """Anyone but the owner in private gets no tool that reaches this machine, and can have nothing approved."""
    profile: Row = {"extra": {"deliver": f"{platform}:{message.chat}"}}
    if is_owner:
        return {"profile": profile}
    profile |= {"tools": list(settings.gateway.guest_tools), "risky": "deny"}
    if message.group is not None:
        instructions = (
            "This is a group chat. Each message starts with its writer's name, and everyone reads your reply."
        )
        profile |= {"recall": False, "learn": False, "instructions": instructions}
    if not (backend := settings.gateway.guest_backend):
        return {"profile": profile, "environment": {}}
    if settings.backend(backend).kind not in _ISOLATED:
        raise SettingsError(f"gateway.guest_backend must be of one of these kinds: {', '.join(_ISOLATED)}.")
    profile["tools"] += ["terminal", "files"]
    return {"profile": profile, "environment": {}, "backend": backend}


async def _decide(chat: slash.Chat, verb: str, argument: str, asked: list[Row]) -> Row:
    if verb != "answer" and not chat.home_owner:
        raise UsageError("Only the owner decides that, in a private chat.")
    wanted, rest = [*argument.split(maxsplit=1), "", ""][:2]
    if verb == "answer":
        if not rest:
            raise UsageError("Usage: /answer ID TEXT")
        choices: list[str] = next((row["choices"] for row in asked if row["id"] == wanted), [])
        await chat.client.answer(wanted, {str(n): each for n, each in enumerate(choices, 1)}.get(rest, rest))
        return {"approval": wanted}
    if not wanted:  # only what was shown in this chat can be decided without naming it
        waiting = [row["id"] for row in asked if row["kind"] != "question"]
        if len(waiting) != 1:
            raise UsageError(f"{len(waiting)} approvals are waiting here. Name one: /{verb} ID")
        wanted = waiting[0]
    decided = await (chat.client.approve(wanted) if verb == "approve" else chat.client.deny(wanted, rest))
    about = "more money" if decided["kind"] == "budget" else code(decided["subject"][:200])
    return {"reply": f"{decided['state'].title()}: {about}", "approval": decided["id"]}


async def _link(client: Client, platform: str, message: Incoming, given: str) -> str:
    if message.group is not None:
        raise UsageError("/link works only in a private chat.")
    body = {"platform": platform, "account": message.account, "code": given}
    answer = await client.request("POST", "/v1/pairing/link", body)
    if given:
        return "Linked. Both accounts now share one memory and one conversation."
    return f"Within ten minutes, send `/link {answer['code']}` from your other account. Whoever does so becomes you."
