"""sessions."""

import sys
from contextlib import nullcontext
from json import dumps
from pathlib import Path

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


@app.command(name="import")
def import_sessions(file: Path, *, json: Json = False) -> None:
    """Import JSON Lines of {session, role, content, name?, time?, id?}. Importing a file again adds nothing."""
    from perdure.cli.history_files import parts_to_import

    parts = parts_to_import(file)
    with SyncClient() as client:
        done = [client.request("POST", "/v1/sessions/import", {"messages": part}, repeatable=True) for part in parts]
    imported, skipped = (sum(part[name] for part in done) for name in ("imported", "skipped"))
    sessions = list(dict.fromkeys(session for part in done for session in part["sessions"]))
    if json:
        return print_json({"sessions": sessions, "imported": imported, "skipped": skipped})
    return say(f"Imported {imported:,} messages in {len(sessions):,} sessions; {skipped:,} were there already.")


@app.command
def export(*sessions: str, out: Path | None = None, json: Json = False) -> None:
    """Write sessions, or all of them, in the form that `import` reads.

    Parameters
    ----------
    out
        A file to write, in place of standard output.
    """
    from perdure.cli.history_files import exported

    with SyncClient() as client:
        chosen = sessions or [each["id"] for each in reversed(client.sessions(100_000))]
        lines = [line for session in chosen for line in exported(client.session(session))]
    if out or not json:
        with out.open("w", encoding="utf-8") if out else nullcontext(sys.stdout) as file:
            file.writelines(f"{dumps(line, ensure_ascii=not out)}\n" for line in lines)
    if json:
        print_json({"file": str(out), "messages": len(lines)} if out else lines)


@app.command(name="rm")
def remove(session: str, *more: str, json: Json = False) -> None:
    """Delete sessions for good, with their messages."""
    with SyncClient() as client:
        for each in (session, *more):
            client.remove_session(each)
    if json:
        return print_json({"removed": [session, *more]})
    return say(f"Removed {', '.join((session, *more))}.")
