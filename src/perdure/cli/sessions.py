"""sessions."""

from cyclopts import App

from perdure.cli.output import Flag, Json, print_json, print_markdown, print_rows, say
from perdure.client import SyncClient
from perdure.core.text import clip, one_line

app = App(name="sessions")


@app.command(name="list")
def list_sessions(*, limit: int = 1000, all: Flag = False, json: Json = False) -> None:
    """List sessions, the latest first.

    Parameters
    ----------
    all
        Include those of sub-agents, reviews, jobs and batches.
    """
    with SyncClient() as client:
        columns = ["id", "updated_at", *(["kind"] if all else []), "title"]
        print_rows(client.sessions(limit, all), columns, json, "No sessions yet. Start one with `perdure run TEXT`.")


@app.command
def show(session: str, *, json: Json = False) -> None:
    """Show a session's messages and turns."""
    with SyncClient() as client:
        found = client.session(session)
    if json:
        return print_json(found)
    say(f"{found['title']}\n{found['backend']} · {found['directory']}")
    for message in found["messages"]:
        if message["role"] == "tool":
            say("\n".join(f"  {line}" for line in clip(message["content"].strip(), 600).splitlines()))
        elif message["role"] == "assistant":
            if message["content"].strip():
                print_markdown(message["content"])
            for call in message["tool_calls"]:
                say(f"▸ {call['name']} {one_line(call['arguments'], 200)}")
        elif message["content"]:
            say(f"\n> {message['content']}\n")
    for turn in found["turns"]:
        if turn["status"] != "completed":
            say(f"Turn {turn['turn']} is {turn['status']}. {turn['error'] or ''}".strip())
    return None
