"""The terminal chat."""

import asyncio
import os
import sys
from typing import Annotated

from cyclopts import Parameter

from perdure.cli import new_home
from perdure.cli.chat.piped import chat_in_pipe
from perdure.cli.model import offer_models, prepare_model
from perdure.cli.output import Flag, Json, interactive, tell
from perdure.client import Client
from perdure.client.options import MessageOptions
from perdure.core import settings
from perdure.core.errors import NoModelError
from perdure.core.home import Home
from perdure.core.secrets import Secrets
from perdure.slash import Chat


def chat(
    *,
    resume: Annotated[bool, Parameter(name=["--continue", "-c"], negative="", show_default=False)] = False,
    session: str | None = None,
    model: str | None = None,
    backend: str | None = None,
    yes: Flag = False,
    json: Json = False,
) -> int:
    """Chat in the terminal. In a pipe, each line is a message or a command.

    Parameters
    ----------
    resume
        Pick up the latest session of this directory, or else the latest of all, with its running turn.
    session
        Pick up this session.
    model
        PROVIDER, PROVIDER/NAME or NAME, for this session.
    backend
        Where commands run: local, or a name from config.toml.
    yes
        Run risky commands without asking.
    """
    home = Home.find()
    on_screen = interactive() and sys.stdout.isatty() and not json
    if on_screen and not (model or resume or session):
        try:
            settings.load(home).model.resolved(Secrets(home))
        except NoModelError:
            offer_models(home)
    model = prepare_model(home, model)
    new_home.write_defaults(home, model)
    options = MessageOptions(source="cli", directory=os.getcwd())
    if yes:
        options["profile"] = {"risky": "allow"}

    async def talk() -> int:
        async with Client() as client:
            state = Chat(client, session, options)
            if resume and not session:
                state.session = await _latest(client)
            if model or backend:
                await state.change(model=model or None, backend=backend or None)
            if not on_screen:
                return await chat_in_pipe(state, json)
            from perdure.cli.chat.terminal import Terminal

            await Terminal(state).run()
            return 0

    return asyncio.run(talk())


async def _latest(client: Client) -> str | None:
    sessions = await client.sessions.list()
    if not sessions:
        tell("There is no session to continue, so this is a new one.")
        return None
    here = [session for session in sessions if session.directory == os.path.realpath(os.getcwd())]
    return (here or sessions)[0].id
