"""Commands that move between sessions, or change one's transcript."""

from perdure.core.errors import NotFoundError, UsageError
from perdure.schemas.sessions import Session
from perdure.slash.chat import Chat, Reply
from perdure.slash.command import command
from perdure.slash.markdown import bullets, code, plain


@command("new", "[TEXT]")
async def new(chat: Chat, text: str) -> Reply:
    """Start a new session."""
    chat.session = None
    if not text:
        return Reply("New session.")
    return Reply("New session.", await chat.send(text))


@command("sessions", private=True)
async def sessions(chat: Chat, _: str) -> str:
    """List the latest sessions."""
    lines = []
    for session in await chat.client.sessions.list(limit=15):
        line = _label(session)
        if session.id == chat.session:
            line += " (this one)"
        lines.append(line)
    return bullets(lines, "No sessions yet.")


@command("resume", "[SESSION]", private=True)
async def resume(chat: Chat, wanted: str) -> str:
    """Go back to a session, by a part of its id or title; by default the latest other one."""
    if wanted:
        session = await _matching(chat, wanted)
    else:
        session = await _latest_other(chat)
    chat.session = session.id
    return f"Resumed {_label(session)}"


async def _matching(chat: Chat, wanted: str) -> Session:
    recent = await chat.client.sessions.list()
    found = [session for session in recent if session.id == wanted]
    if not found:
        found = [session for session in recent if wanted.casefold() in f"{session.id}\n{session.title}".casefold()]
    if len(found) > 1:
        some = ", ".join(session.id for session in found[:5])
        raise UsageError(f"{len(found)} sessions match. Name one: {some}")
    if found:
        return found[0]
    return await chat.client.sessions.get(wanted, transcript=False)  # the list leaves out old ones and sub-agents'


async def _latest_other(chat: Chat) -> Session:
    for session in await chat.client.sessions.list():
        if session.id != chat.session:
            return session
    raise NotFoundError("There is no other session.")


def _label(session: Session) -> str:
    return f"{code(session.id)} {plain(session.title, 60)}"


@command("title", "TEXT")
async def title(chat: Chat, text: str) -> str:
    """Name this session."""
    session = await chat.change(title=text)
    return f"This session is now called {plain(session.title)}."


@command("undo")
async def undo(chat: Chat, _: str) -> str:
    """Take back your last message and its answer."""
    undone = await chat.client.sessions.undo(chat.require_session())
    return f"Took back “{plain(undone.text, 80)}”. What it did to files stays as it is; /rewind takes back both."


@command("retry")
async def retry(chat: Chat, _: str) -> Reply:
    """Answer your last message afresh."""
    turn = await chat.client.retry(chat.require_session(), **chat.options)
    return Reply(turn=turn)


@command("branch", "[TITLE]")
async def branch(chat: Chat, name: str) -> str:
    """Go on in a copy of this session."""
    parent = chat.require_session()
    copy = await chat.client.sessions.branch(parent, name)
    chat.session = copy.id
    return f"Now in the branch {code(copy.id)}. To go back: {code('/resume ' + parent)}"


@command("compress")
async def compress(chat: Chat, _: str) -> str:
    """Summarise older messages to make room."""
    chat.client.hand_over_keys()
    compaction = await chat.client.sessions.compress(chat.require_session())
    if not compaction.summarised:
        return "There is too little to summarise."
    return f"Summarised {compaction.summarised} older messages. They stay stored."
