"""Commands about the running turn, and where the next ones run."""

from perdure.slash.chat import Chat, Reply
from perdure.slash.command import command
from perdure.slash.markdown import code


@command("steer", "TEXT")
async def steer(chat: Chat, text: str) -> Reply:
    """Tell the running turn something, without stopping it."""
    note = ""
    if await chat.unfinished():
        note = "The turn gets this at its next step."
    return Reply(note, await chat.send(text, mode="steer"))


@command("queue", "TEXT")
async def queue(chat: Chat, text: str) -> Reply:
    """Send a message once the running turn has ended."""
    note = ""
    if await chat.unfinished():
        note = "Queued."
    return Reply(note, await chat.send(text, mode="queue"))


@command("goal", "TEXT")
async def goal(chat: Chat, text: str) -> Reply:
    """Keep working until a judging model finds this done."""
    profile = chat.profile.copy()
    profile["goal"] = {"text": text}
    return Reply(turn=await chat.send(text, profile=profile, mode="queue"))


@command("stop")
async def stop(chat: Chat, _: str) -> str:
    """Stop the running turn, and drop the queued ones."""
    turns = await chat.unfinished()
    if not turns:
        return "Nothing is running."
    running, *queued = turns
    for turn in reversed(queued):  # the last first, or each would start as the one before it ends
        await chat.client.stop(turn, timeout=0)
    await chat.client.stop(running)
    return "Stopped."


@command("model", "[PROVIDER/NAME]", owner_only=True)
async def model(chat: Chat, choice: str) -> str:
    """Show or switch this session's model."""
    if choice:
        await chat.change(model=choice)
    setup = await chat.client.sessions.setup(chat.session)
    if not setup.model:
        return str(setup.problem)
    return f"This session uses {code(setup.model)}."


@command("backend", "[NAME]", owner_only=True)
async def backend(chat: Chat, name: str) -> str:
    """Show or switch where this session's commands run."""
    if name:
        await chat.change(backend=name)
    setup = await chat.client.sessions.setup(chat.session)
    choices = ", ".join(code(each) for each in setup.backends)
    return f"Commands run on {code(setup.backend)}. The choices: {choices}."
