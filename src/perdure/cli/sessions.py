"""sessions."""

import sys
from json import dumps
from pathlib import Path

from cyclopts import App

from perdure.cli.history_files import exported, parts_to_import
from perdure.cli.indexing import wait_until_findable
from perdure.cli.output import (
    Flag,
    Json,
    Row,
    print_json,
    print_list,
    print_markdown,
    print_result,
    say,
)
from perdure.cli.overview import described
from perdure.client import SyncClient
from perdure.core.text import clip, one_line
from perdure.core.usage import shown_cost
from perdure.schemas.history import ImportReport, PastMessage
from perdure.schemas.sessions import Message, Session

app = App(name="sessions")


@app.command(name="list")
def list_sessions(*, limit: int = 1000, all: Flag = False, json: Json = False) -> None:
    """List sessions, the latest first.

    Parameters
    ----------
    limit
        How many to list.
    all
        Include those of sub-agents, reviews, jobs and batches.
    """
    with SyncClient() as client:
        sessions = client.sessions.list(limit=limit, every_kind=all)
    rows = [_row(session, with_kind=all) for session in sessions]
    print_list(sessions, rows, json, "No sessions yet. Start one with `perdure run TEXT`.")


def _row(session: Session, with_kind: bool) -> Row:
    row = {"id": session.id, "updated": session.updated_at}
    if with_kind:
        row["kind"] = session.kind
    return row | {"title": session.title}


@app.command
def show(session: str, *, json: Json = False) -> None:
    """Show how a session stands, and then its messages."""
    with SyncClient() as client:
        found = client.sessions.get(session)
        if json:
            print_json(found)
            return
        say(f"{found.title}\n{found.backend} · {found.directory}")
        if found.turns:
            current = next((turn for turn in found.turns if not turn.finished_at), found.turns[-1])
            say(described(client.timeline.overview(current.turn)))
            total = client.usage.report(session=session).total
            if total.calls:
                say(f"The session has cost {shown_cost(total.cost, total.unpriced_calls)}.")
    for message in found.messages:
        _show_message(message)
    for turn in found.turns:
        if turn.status != "completed":
            say(f"Turn {turn.turn} is {turn.status}. {turn.error or ''}".strip())


def _show_message(message: Message) -> None:
    if message.role == "tool":
        lines = clip(message.content.strip(), 600).splitlines()
        say("\n".join(f"  {line}" for line in lines))
    elif message.role == "assistant":
        if message.content.strip():
            print_markdown(message.content)
        for call in message.tool_calls:
            say(f"▸ {call['name']} {one_line(call['arguments'], 200)}")
    elif message.content:
        say(f"\n> {message.content}\n")


@app.command(name="import")
def import_sessions(file: Path, *, json: Json = False) -> None:
    """Import JSON Lines of {session, role, content, name?, time?, id?}. Importing a file again adds nothing."""
    reports = []
    with SyncClient() as client:
        for part in parts_to_import(file):
            messages = [PastMessage.model_validate(line) for line in part]
            reports.append(client.sessions.import_messages(messages))
        wait_until_findable(client, messages=True)
    sessions = list(dict.fromkeys(session for report in reports for session in report.sessions))
    imported = sum(report.imported for report in reports)
    skipped = sum(report.skipped for report in reports)
    text = f"Imported {imported:,} messages in {len(sessions):,} sessions; {skipped:,} were there already."
    print_result(ImportReport(sessions=sessions, imported=imported, skipped=skipped), text, json)


@app.command
def export(*sessions: str, out: Path | None = None, json: Json = False) -> None:
    """Write sessions, or all of them, in the form that `import` reads.

    Parameters
    ----------
    out
        A file to write, in place of standard output.
    """
    with SyncClient() as client:
        chosen = sessions or [session.id for session in reversed(client.sessions.list(limit=100_000))]
        lines = [line for session in chosen for line in exported(client.sessions.get(session))]
    if out:
        with out.open("w", encoding="utf-8") as file:
            file.writelines(f"{dumps(line, ensure_ascii=False)}\n" for line in lines)
        if json:
            print_json({"file": str(out), "messages": len(lines)})
    elif json:
        print_json(lines)
    else:
        sys.stdout.writelines(f"{dumps(line)}\n" for line in lines)


@app.command(name="rm")
def remove(session: str, *more: str, json: Json = False) -> None:
    """Delete sessions for good, with their messages.

    Parameters
    ----------
    more
        Further sessions.
    """
    sessions = [session, *more]
    with SyncClient() as client:
        for each in sessions:
            client.sessions.remove(each)
    print_result({"removed": sessions}, f"Removed {', '.join(sessions)}.", json)
