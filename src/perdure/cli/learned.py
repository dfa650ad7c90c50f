"""learned."""

from collections.abc import Mapping
from typing import Any

from cyclopts import App

from perdure.cli.output import Flag, Json, print_json, say, tell
from perdure.client import SyncClient
from perdure.core.text import one_line

app = App(name="learned")


def say_change(change: Mapping[str, Any]) -> None:
    who = f" ({change['author']}, {change['created_at'][:10]}, {change['state']})" if "id" in change else ""
    say(f"{change.get('id', '-')}  {change['action']}: {one_line(change['subject'], 200)}{who}")
    say(f"    Why: {one_line(change['reason'], 300)}")
    if change.get("state") == "pending":
        say(f"    It waits for you. {change['held']}\n    Approve: {change['command']}")
    elif change.get("command"):
        say(f"    Undo: {change['command']}")


@app.default
@app.command(name="list")
def list_changes(*, limit: int = 20, pending: Flag = False, json: Json = False) -> None:
    """List changes to memory and skills, the latest first.

    Parameters
    ----------
    pending
        Only those that wait for your approval.
    """
    with SyncClient() as client:
        changes = client.get("/v1/learned", limit=limit, state="pending" if pending else None)
    if json:
        return print_json(changes)
    for change in changes:
        say_change(change)
    return None if changes else tell("Nothing waits for you." if pending else "Nothing has been learned yet.")


@app.command
def show(id: int, *, json: Json = False) -> None:
    """Show a change, with the lines that it alters in a skill."""
    with SyncClient() as client:
        change = client.get(f"/v1/learned/{id}")
    if json:
        print_json(change)
    else:
        say_change(change)
    if change["diff"] and not json:
        say(change["diff"])


def _decide(id: int, verb: str, json: bool) -> None:
    with SyncClient() as client:
        change = client.request("POST", f"/v1/learned/{id}/{verb}", repeatable=True)
    if json:
        print_json(change)
    else:
        say_change(change)


@app.command
def undo(id: int, *, json: Json = False) -> None:
    """Take a change back."""
    _decide(id, "undo", json)


@app.command
def approve(id: int, *, json: Json = False) -> None:
    """Let a waiting change take effect."""
    _decide(id, "approve", json)


@app.command
def reject(id: int, *, json: Json = False) -> None:
    """Refuse a waiting change."""
    _decide(id, "reject", json)
