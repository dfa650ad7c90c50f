"""Commands about the running turn, and where the next ones run."""

from perdure.slash.chat import Chat, Reply
from perdure.slash.command import command
from perdure.slash.markdown import code


@command("steer", "TEXT")
async def steer(chat: Chat, text: str) -> Reply:
    """Tell the running turn something, without stopping it."""
    note = "The turn gets this at its next step." if await chat.unfinished() else ""
    return Reply(note, await chat.send(text, mode="steer"))


@command("queue", "TEXT")
async def queue(chat: Chat, text: str) -> Reply:
    """Send a message once the running turn has ended."""
    note = "Queued." if await chat.unfinished() else ""
    return Reply(note, await chat.send(text, mode="queue"))


@command("stop")
async def stop(chat: Chat, _: str) -> str:
    """Stop the running turn, and drop the queued ones."""
    turns = await chat.unfinished()
    for turn in reversed(turns):  # the last first, or each would start as the one before it ends
        await chat.client.stop(turn, timeout=30 if turn == turns[0] else 0)
    return "Stopped." if turns else "Nothing is running."


@command("model", "[PROVIDER/NAME]", owner_only=True)
async def model(chat: Chat, choice: str) -> str:
    """Show or switch this session's model."""
    if choice:
        await chat.change(model=choice)
    setup = await chat.client.get("/v1/setup", session=chat.session)
    return f"This session uses {code(setup['model'])}." if setup["model"] else str(setup["problem"])


@command("backend", "[NAME]", owner_only=True)
async def backend(chat: Chat, name: str) -> str:
    """Show or switch where this session's commands run."""
    if name:
        await chat.change(backend=name)
    setup = await chat.client.get("/v1/setup", session=chat.session)
    return f"Commands run on {code(setup['backend'])}. The choices: {', '.join(map(code, setup['backends']))}."
