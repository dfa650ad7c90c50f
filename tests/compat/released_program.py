"""A user's program, written against 0.1.0 with only its documented names. Never change it to suit a later version.

It prints what it saw as JSON, which must be the same under every version.
"""

import asyncio
import dataclasses
import json
import sys

from perdure import Client, SyncClient
from perdure.client import Event, Turn, segment
from perdure.core.errors import NotFoundError, PerdureError, UsageError
from perdure.core.submission import Profile, Submission

CUSTOM_TOOLS = '''
from typing import Annotated
from perdure.tools.custom import function_tool
from perdure.tools.tool import Result, ToolError


@function_tool(read_only=True)
def word_count(text: Annotated[str, "Any text."]) -> Result:
    """Count the words in a text."""
    if not text:
        raise ToolError("Give a text.")
    return Result(f"{len(text.split())} words")


@function_tool(risky=True)
async def stamp(mark: str) -> dict:
    """Stamp something."""
    return {"stamped": mark}
'''


def blocking(directory):
    with SyncClient() as client:
        client.home.folder("tools").joinpath("own.py").write_text(CUSTOM_TOOLS)
        options = Submission(text="count", profile=Profile(extra={"mine": [1]})).model_dump(include={"profile"})
        turn = client.run("count", directory=directory, **options)
        session = client.session(turn.session)
        seen = {
            "turn": [isinstance(turn, Turn), turn.ended, turn.status, turn.reply, turn.usage["steps"]],
            "as a dict": sorted(json.loads(json.dumps(dataclasses.asdict(turn)))),
            "roles": [message["role"] for message in session["messages"]],
            "listed": [type(client.sessions()).__name__, json.loads(json.dumps(client.sessions(limit=1)))[0]["title"]],
            "by path": client.get(f"/v1/turns/{segment(turn.turn)}")["status"],
            "removed": client.remove_session(turn.session) == [turn.session],
        }
        for name, request in {
            "unknown": lambda: client.turn("none"),
            "invalid": lambda: client.request("POST", "/v1/jobs", {"prompt": "x"}),
            "no route": lambda: client.get("/v1/none"),
        }.items():
            try:
                request()
            except (NotFoundError, UsageError) as error:
                seen[name] = [type(error).__name__, isinstance(error, PerdureError), str(error)]
        return seen


async def following(directory):
    async with Client() as client:
        turn = await client.submit("stamp", directory=directory)
        kinds = []
        async for event in client.follow(turn.turn):
            assert isinstance(event, Event)
            if event.id:
                kinds.append(event.kind)
            if event.kind == "approval":
                waiting = [each for each in await client.approvals() if each["turn"] == turn.turn]
                decided = await client.approve(event.data["id"])
        approval = {name: waiting[0].get(name) for name in ("kind", "subject", "reason", "state", "choices")}
        reply = (await client.turn(turn.turn)).reply
        return {"kinds": kinds, "approval": approval, "decided": decided["state"], "reply": reply}


if __name__ == "__main__":
    print(json.dumps(blocking(sys.argv[1]) | asyncio.run(following(sys.argv[1]))))
