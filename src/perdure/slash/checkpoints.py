"""Commands about what the session has changed."""

from perdure.core.errors import UsageError
from perdure.core.text import clip, code_block
from perdure.slash.chat import Chat
from perdure.slash.command import command
from perdure.slash.markdown import bullets, code, plain

_SHOWN_CHARACTERS = 12_000


@command("diff")
async def diff(chat: Chat, _: str) -> str:
    """Show what this session has changed in its workspace."""
    chat.client.hand_over_keys()
    found = await chat.client.sessions.diff(chat.require_session())
    parts = [plain(note, 1000) for note in found.notes]
    if not found.files:
        return "\n\n".join(["No changes.", *parts])
    shown = clip(found.diff, _SHOWN_CHARACTERS, f"; `perdure diff {found.session}` shows all")
    return "\n\n".join([code_block(shown.rstrip("\n"), "diff"), *parts])


@command("rewind", "[TURN | undo] [force]")
async def rewind(chat: Chat, argument: str) -> str:
    """Put files and conversation back as before the last turn, or the one with that number."""
    words = argument.split()
    force = "force" in words
    target, *spare = [word for word in words if word != "force"] or [""]
    if spare:
        raise UsageError("Usage: /rewind [TURN | undo] [force]")
    chat.client.hand_over_keys()
    if target == "undo":
        done = await chat.client.sessions.undo_rewind(chat.require_session(), force=force)
        heading = f"Brought back “{plain(done.text, 80)}”."
    else:
        done = await chat.client.sessions.rewind(chat.require_session(), target or None, force=force)
        heading = f"Back to before “{plain(done.text, 80)}”. {code('/rewind undo')} takes this back."
    return "\n\n".join([heading, bullets([plain(line, 1000) for line in done.described()], "")])
