"""memory."""

import os
from json import dumps
from pathlib import Path

from cyclopts import App

from perdure.cli.editing import edited
from perdure.cli.indexing import wait_until_findable
from perdure.cli.output import (
    Flag,
    Json,
    Row,
    json_form,
    print_json,
    print_list,
    print_markdown,
    print_result,
    tell,
)
from perdure.client import SyncClient
from perdure.schemas.memory import Fact, FactEvidence, FactKind

app = App(name="memory")


@app.default
@app.command(name="list")
def list_facts(*, search: str = "", all: Flag = False, json: Json = False) -> None:
    """List what is remembered.

    Parameters
    ----------
    search
        Only the facts that share words with this or are near it in meaning, best first.
    all
        Include those that were superseded, merged, faded or undone, and those that wait for approval.
    """
    with SyncClient() as client:
        facts = client.memory.list(query=search, past=all)
        _tell_of_overflow(client)
    rows = [_row(fact, with_state=all) for fact in facts]
    print_list(facts, rows, json, "Nothing yet. Tell Perdure something, or use `perdure memory add TEXT`.")


def _row(fact: Fact, with_state: bool) -> Row:
    row = {"id": fact.id, "kind": fact.kind, "confidence": f"{fact.confidence:.0%}"}
    if with_state:
        row["state"] = fact.state
    return row | {"text": fact.text}


@app.command
def add(
    text: str,
    *,
    kind: FactKind = "user",
    project: Flag = False,
    topic: str = "",
    json: Json = False,
) -> None:
    """Remember something.

    Parameters
    ----------
    kind
        user is about you, and in every prompt while there is room. The others are recalled when they are relevant.
    project
        Recall it only in this directory and below.
    topic
        Supersede what is remembered about you under the same topic.
    """
    directory = os.getcwd() if project else ""
    with SyncClient() as client:
        fact = client.memory.add(text, kind=kind, topic=topic, project=directory)
        wait_until_findable(client)
        _tell_of_overflow(client)
    print_result(fact, f"Fact {fact.id} {fact.result}.", json)


@app.command
def edit(id: int, text: str = "", *, json: Json = False) -> None:
    """Reword a fact, in your editor if no text is given. The old words stay in its history."""
    with SyncClient() as client:
        text = text or edited(client.memory.get(id).text, "fact.txt", "Give the new text after the id.")
        fact = client.memory.edit(id, text)
        wait_until_findable(client)
        _tell_of_overflow(client)
    print_result(fact, f"It is now fact {fact.id}.", json)


@app.command
def forget(id: int, *, json: Json = False) -> None:
    """Erase a fact, its history and the agent's restatements of it, for good."""
    with SyncClient() as client:
        forgotten = client.memory.forget(id)
    lines = [f"Also erased, as it said the same: {text}" for text in forgotten.restatements or []]
    lines.append("Forgotten. Your own messages stay in their sessions, and it is not learned from them again.")
    for fact in forgotten.similar or []:
        lines.append(f"Kept, though it may say the same: {fact.text} (`perdure memory forget {fact.id}`)")
    print_result(forgotten, "\n".join(lines), json)


@app.command
def why(id: int, *, json: Json = False) -> None:
    """Show a fact's evidence, and what it replaced."""
    with SyncClient() as client:
        fact = client.memory.get(id)
    lines = [fact.text, f"{fact.state}, {fact.confidence:.0%} sure, for {fact.project or 'every project'}"]
    lines += map(_evidence_line, fact.evidence)
    for older in fact.history:
        lines.append(f"Earlier ({older.state}): {older.text}")
        lines += map(_evidence_line, older.evidence)
    print_result(fact, "\n".join(lines), json)


def _tell_of_overflow(client: SyncClient) -> None:
    if notice := client.memory.room(os.getcwd()).notice:
        tell(notice)


def _evidence_line(evidence: FactEvidence) -> str:
    if evidence.session:
        origin = f"in session {evidence.session}"
    elif evidence.source.startswith("user:"):
        origin = "you added it"
    else:
        origin = f"from {evidence.source}"
    line = f"  {evidence.created_at.date()}, {origin}"
    if evidence.quote:
        line += f": “{evidence.quote}”"
    return line


@app.command
def ask(question: str, *, json: Json = False) -> None:
    """Ask what Perdure makes of you."""
    with SyncClient() as client:
        client.hand_over_keys()
        found = client.memory.ask(question)
    if json:
        print_json(found)
    else:
        print_markdown(found.answer)


@app.command
def export(file: Path | None = None, *, json: Json = False) -> None:
    """Write every fact, past ones too, with its evidence, as JSON.

    Parameters
    ----------
    file
        A file to write, in place of standard output.
    """
    with SyncClient() as client:
        facts = [client.memory.get(fact.id) for fact in client.memory.list(past=True)]
    if not file:
        print_json(facts)
        return
    file.touch(0o600)
    file.write_text(dumps(facts, indent=2, ensure_ascii=False, default=json_form) + "\n", encoding="utf-8")
    print_result({"path": str(file), "facts": len(facts)}, f"Wrote {len(facts)} facts to {file}.", json)
