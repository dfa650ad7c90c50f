"""memory."""

import os
from json import dumps
from pathlib import Path
from typing import Any, Literal

from cyclopts import App

from perdure.cli.editing import edited
from perdure.cli.output import Flag, Json, print_json, print_markdown, print_rows, say, tell
from perdure.client import SyncClient

app = App(name="memory")


@app.default
@app.command(name="list")
def list_facts(*, search: str = "", all: Flag = False, json: Json = False) -> None:
    """List what is remembered.

    Parameters
    ----------
    search
        Only the facts that share words with this, best first.
    all
        Include those that were superseded, merged, faded or undone, and those that wait for approval.
    """
    with SyncClient() as client:
        rows = client.get("/v1/memory", query=search, past=all)
        _tell_of_overflow(client)
    shown = rows if json else [row | {"confidence": f"{row['confidence']:.0%}"} for row in rows]
    columns = ["id", "kind", "confidence", *(["state"] if all else []), "text"]
    print_rows(shown, columns, json, "Nothing yet. Tell Perdure something, or use `perdure memory add TEXT`.")


@app.command
def add(
    text: str,
    *,
    kind: Literal["user", "fact", "note"] = "user",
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
    body = {"text": text, "kind": kind, "topic": topic, "project": os.getcwd() if project else ""}
    with SyncClient() as client:
        fact = client.request("POST", "/v1/memory", body)
        _tell_of_overflow(client)
    if json:
        print_json(fact)
    else:
        say(f"Fact {fact['id']} {fact['result']}.")


@app.command
def edit(id: int, text: str = "", *, json: Json = False) -> None:
    """Reword a fact, in your editor if no text is given. The old words stay in its history."""
    with SyncClient() as client:
        text = text or edited(client.get(f"/v1/memory/{id}")["text"], "fact.txt", "Give the new text after the id.")
        fact = client.request("PUT", f"/v1/memory/{id}", {"text": text})
        _tell_of_overflow(client)
    if json:
        print_json(fact)
    else:
        say(f"It is now fact {fact['id']}.")


@app.command
def forget(id: int, *, json: Json = False) -> None:
    """Erase a fact, its history and the agent's restatements of it, for good."""
    with SyncClient() as client:
        done = client.request("DELETE", f"/v1/memory/{id}")
    if json:
        return print_json(done)
    for text in done.get("restatements", []):
        say(f"Also erased, as it said the same: {text}")
    return say("Forgotten. Your own messages stay in their sessions, and it is not learned from them again.")


@app.command
def why(id: int, *, json: Json = False) -> None:
    """Show a fact's evidence, and what it replaced."""
    with SyncClient() as client:
        fact = client.get(f"/v1/memory/{id}")
    if json:
        return print_json(fact)
    say(f"{fact['text']}\n{fact['state']}, {fact['confidence']:.0%} sure, for {fact['project'] or 'every project'}")
    _say_evidence(fact)
    for older in fact["history"]:
        say(f"Earlier ({older['state']}): {older['text']}")
        _say_evidence(older)
    return None


def _tell_of_overflow(client: SyncClient) -> None:
    if notice := client.get("/v1/memory-room", directory=os.getcwd())["notice"]:
        tell(notice)


def _say_evidence(fact: dict[str, Any]) -> None:
    for each in fact["evidence"]:
        source = "you added it" if each["source"].startswith("user:") else f"from {each['source']}"
        place = f"in session {each['session']}" if each["session"] else source
        say(f"  {each['created_at'][:10]}, {place}" + (f": “{each['quote']}”" if each["quote"] else ""))


@app.command
def ask(question: str, *, json: Json = False) -> None:
    """Ask what Perdure makes of you."""
    with SyncClient() as client:
        client.hand_over_keys()
        found = client.request("POST", "/v1/memory/ask", {"question": question})
    if json:
        print_json(found)
    else:
        print_markdown(found["answer"])


@app.command
def export(file: Path | None = None, *, json: Json = False) -> None:
    """Write every fact, past ones too, with its evidence, as JSON."""
    with SyncClient() as client:
        rows = [client.get(f"/v1/memory/{row['id']}") for row in client.get("/v1/memory", past=True)]
    if not file:
        return print_json(rows)
    file.touch(0o600)
    file.write_text(dumps(rows, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")
    if json:
        return print_json({"path": str(file), "facts": len(rows)})
    return say(f"Wrote {len(rows)} facts to {file}.")
