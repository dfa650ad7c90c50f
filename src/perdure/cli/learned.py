"""learned."""

from cyclopts import App

from perdure.cli.output import Flag, Json, print_result, say, tell
from perdure.client import SyncClient
from perdure.core.text import one_line
from perdure.schemas.changes import Change, ChangeVerb, PlannedChange

app = App(name="learned")


def described(change: PlannedChange) -> str:
    """What changed and why, and the command that approves or undoes it."""
    what = f"{change.action}: {one_line(change.subject, 200)}"
    why = f"    Why: {one_line(change.reason, 300)}"
    if not isinstance(change, Change):
        return f"-  {what}\n{why}"
    lines = [f"{change.id}  {what} ({change.author}, {change.created_at.date()}, {change.state})", why]
    if change.state == "pending":
        lines += [f"    It waits for you. {change.held}", f"    Approve: {change.command}"]
    elif change.command:
        lines.append(f"    Undo: {change.command}")
    return "\n".join(lines)


@app.default
@app.command(name="list")
def list_changes(*, limit: int = 20, pending: Flag = False, json: Json = False) -> None:
    """List changes to memory and skills, the latest first.

    Parameters
    ----------
    limit
        How many to list.
    pending
        Only those that wait for your approval.
    """
    with SyncClient() as client:
        changes = client.learned.list(limit=limit, state="pending" if pending else None)
    if changes or json:
        print_result(changes, "\n".join(map(described, changes)), json)
    elif pending:
        tell("Nothing waits for you.")
    else:
        tell("Nothing has been learned yet.")


@app.command
def show(id: int, *, json: Json = False) -> None:
    """Show a change, with the lines that it alters in a skill."""
    with SyncClient() as client:
        change = client.learned.get(id)
    print_result(change, described(change), json)
    if change.diff and not json:
        say(change.diff)


def _decide(id: int, verb: ChangeVerb, as_json: bool) -> None:
    with SyncClient() as client:
        change = client.learned.decide(id, verb)
    print_result(change, described(change), as_json)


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
