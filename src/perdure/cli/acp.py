"""acp."""

import asyncio

from perdure.cli import new_home
from perdure.cli.output import Flag, Json
from perdure.client import Client
from perdure.core.home import Home


def acp(*, yes: Flag = False, json: Json = False) -> None:
    """Speak the Agent Client Protocol on standard input and output. An editor such as Zed starts this.

    Parameters
    ----------
    yes
        Run risky commands without asking.
    """
    from acp import run_agent

    from perdure.acp.agent import EditorAgent

    async def speak() -> None:
        async with Client() as client:
            await run_agent(EditorAgent(client, "allow" if yes else "ask"))  # type: ignore[arg-type]

    new_home.write_defaults(Home.find())
    asyncio.run(speak())
