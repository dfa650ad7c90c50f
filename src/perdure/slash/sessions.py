"""Commands that move between sessions, or change one's transcript."""

import uuid

from perdure.client import Turn
from perdure.core.errors import NotFoundError, UsageError
from perdure.slash.chat import Chat, Reply
from perdure.slash.command import command
from perdure.slash.markdown import bullets, code, plain


@command("new", "[TEXT]")
async def new(chat: Chat, text: str) -> Reply:
    """Start a new session."""
    chat.session = None
    return Reply("New session.", await chat.send(text) if text else None)


@command("sessions", private=True)
async def sessions(chat: Chat, _: str) -> str:
    """List the latest sessions."""
    lines = [
        f"{code(row['id'])} {plain(row['title'], 60)}" + " (this one)" * (row["id"] == chat.session)
        for row in await chat.client.sessions(15)
    ]
    return bullets(lines, "No sessions yet.")


@command("resume", "[SESSION]", private=True)
async def resume(chat: Chat, wanted: str) -> str:
    """Go back to a session, by a part of its id or title; by default the latest other one."""
    rows = await chat.client.sessions()
    if wanted:
        found = [row for row in rows if row["id"] == wanted] or [
            row for row in rows if wanted.casefold() in f"{row['id']}\n{row['title']}".casefold()
        ]
    else:
        found = [row for row in rows if row["id"] != chat.session][:1]
    if len(found) > 1:
        raise UsageError(f"{len(found)} sessions match. Name one: {', '.join(row['id'] for row in found[:5])}")
    if not found and not wanted:
        raise NotFoundError("There is no other session.")
    chosen = found[0] if found else await chat.client.session(wanted, transcript=False)
    chat.session = chosen["id"]
    return f"Resumed {code(chosen['id'])} {plain(chosen['title'], 60)}"


@command("title", "TEXT")
async def title(chat: Chat, text: str) -> str:
    """Name this session."""
    return f"This session is now called {plain((await chat.change(title=text))['title'])}."


@command("undo")
async def undo(chat: Chat, _: str) -> str:
    """Take back your last message and its answer."""
    undone = await chat.client.request("POST", f"{chat.path}/undo")
    return f"Took back “{plain(undone['text'], 80)}”. What it did to files stays as it is."


@command("retry")
async def retry(chat: Chat, _: str) -> Reply:
    """Answer your last message afresh."""
    chat.client.hand_over_keys()
    body = {"key": uuid.uuid4().hex} | chat.options | {"text": ""}
    return Reply(turn=Turn.of(await chat.client.request("POST", f"{chat.path}/retry", body, repeatable=True)))


@command("branch", "[TITLE]")
async def branch(chat: Chat, name: str) -> str:
    """Go on in a copy of this session."""
    copy = await chat.client.request("POST", f"{chat.path}/branch", {"title": name})
    chat.session = copy["id"]
    return f"Now in the branch {code(copy['id'])}. To go back: {code('/resume ' + copy['parent_id'])}"


@command("compress")
async def compress(chat: Chat, _: str) -> str:
    """Summarise older messages to make room."""
    chat.client.hand_over_keys()
    count = (await chat.client.request("POST", f"{chat.path}/compress", repeatable=True))["summarised"]
    return f"Summarised {count} older messages. They stay stored." if count else "There is too little to summarise."
