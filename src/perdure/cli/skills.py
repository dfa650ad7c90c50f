"""skills."""

import base64
import os
from pathlib import Path
from typing import Any

from cyclopts import App

from perdure.cli.editing import edited
from perdure.cli.output import Flag, Json, Repeated, interactive, print_json, print_rows, say, tell
from perdure.client import SyncClient, segment
from perdure.core.errors import NotFoundError, UsageError
from perdure.core.text import one_line, read_text

app = App(name="skills")
hub = App(name="hub", help="Git repositories of skills, to search and install from.")
app.command(hub)
app.command("perdure.cli.evaluation:evolve", name="evolve", help="Improve a skill against checked tasks.")
_TEMPLATE = "---\nname: {name}\ndescription: What it does, and when to use it.\n---\n\nRequest: \nCommand: \n"


def _here() -> dict[str, str]:
    return {"directory": os.getcwd(), "home": str(Path.home())}


def _get(path: str, **query: Any) -> Any:
    with SyncClient() as client:
        return client.get(path, **_here(), **query)


def _rated(row: dict[str, Any]) -> dict[str, Any]:
    marks = [row.get("state", ""), *(mark for mark in ("current", "pinned", "trial") if row.get(mark))]
    worked = f"{row['successes']}/{row['judged']}" if row.get("judged") else ""
    return row | {"state": ", ".join(filter(None, marks)), "worked": worked}


@app.default
@app.command(name="list")
def list_skills(*, all: Flag = False, json: Json = False) -> None:
    """List skills.

    Parameters
    ----------
    all
        Include those that were undone or wait for approval.
    """
    rows = _get("/v1/skills", every_state=all)
    columns = ["name", "version", "origin", "state", "worked", "description"]
    empty = "No skills yet. Perdure learns them as it works, and `perdure skills install PATH` adds some."
    print_rows(rows if json else [*map(_rated, rows)], columns, json, empty)


@app.command
def show(name: str, *, at: int | None = None, json: Json = False) -> None:
    """Show a skill's SKILL.md.

    Parameters
    ----------
    at
        A version other than the current one.
    """
    skill = _get(f"/v1/skills/{segment(name)}", version=at)
    if json:
        print_json(skill)
    else:
        say(skill["text"].rstrip())
    if skill["files"] and not json:
        tell(f"Files: {', '.join(skill['files'])}")


@app.command
def edit(name: str, *, file: Path | None = None, json: Json = False) -> None:
    """Change a skill or write a new one, in your editor.

    Parameters
    ----------
    file
        Take the new SKILL.md from here instead.
    """
    try:
        old = _get(f"/v1/skills/{segment(name)}")
    except NotFoundError:
        old = {"text": _TEMPLATE.format(name=name), "origin": "user"}
    if old["origin"] == "folder":
        raise UsageError(f"{name} is read in place. Edit it in {old['source']}.")
    text = read_text(file) if file else edited(old["text"], "SKILL.md", "Give the new text with --file.")
    if text == _TEMPLATE.format(name=name):
        raise UsageError("Nothing was written, so no skill was added.")
    try:
        with SyncClient() as client:
            skill = client.request("POST", "/v1/skills", {"name": name, "text": text})
    except UsageError:
        if not file:
            tell(f"Your text, which was not saved:\n{text}")
        raise
    if json:
        print_json(skill)
    else:
        (say(f"{name} is at version {skill['version']}." if skill["changed"] else "No change."))


@app.command
def install(
    source: str,
    *,
    only: Repeated = None,
    replace: Flag = False,
    dry_run: Flag = False,
    yes: Flag = False,
    json: Json = False,
) -> None:
    """Install every skill at a source.

    Parameters
    ----------
    source
        A folder, a zip or tar archive, a git address (add #BRANCH if need be), or HUB/SKILL.
    only
        Just the skill of this name. Can be repeated.
    replace
        Also replace a skill of the same name that you or the agent wrote.
    dry_run
        Show what would be installed.
    yes
        Do not ask.
    """
    source = os.path.abspath(source) if os.path.exists(source) else source
    body: dict[str, Any] = {"source": source, "only": only or [], "replace": replace}
    with SyncClient() as client:
        if interactive() and not (yes or dry_run or json):
            preview = client.request("POST", "/v1/skills/install", body | {"dry_run": True})["preview"]
            _preview(preview)
            if preview and input("A skill's text and scripts steer the agent. Install? [y/N] ").lower() not in (
                "y",
                "yes",
            ):
                return tell("Nothing was installed.")
            body["digests"] = [each["digest"] for each in preview]
        done = client.request("POST", "/v1/skills/install", body | {"dry_run": dry_run})
    if json:
        return print_json(done)
    _preview(done["preview"] if dry_run else [])
    for each in done["skipped"]:
        say(f"Skipped {each['path']}: {each['reason']}")
    return say(f"{'Would install' if dry_run else 'Installed'}: {', '.join(done['installed']) or 'nothing'}.")


def _preview(skills: list[dict[str, Any]]) -> None:
    for each in skills:
        replaces = f", replaces version {each['replaces']}" if each["replaces"] else ""
        say(f"{each['name']} ({each['bytes']:,} bytes{replaces}): {one_line(each['description'], 200)}")
        if each["files"]:
            say(f"  with {one_line(', '.join(each['files']), 400)}")


@app.command
def search(query: str, *, local: Flag = False, json: Json = False) -> None:
    """Search your skills, then your hubs.

    Parameters
    ----------
    local
        Leave the hubs out.
    """
    rows = _get("/v1/skills", query=query or "-") + ([] if local else _get("/v1/skill-hubs/search", query=query))
    print_rows(rows, ["name", "origin", "description"], json, "No skill matches.")


@app.command
def export(directory: Path, *names: str, json: Json = False) -> None:
    """Write skills, or all that are in use, to DIRECTORY/NAME/SKILL.md."""
    written = []
    with SyncClient() as client:
        every = client.get("/v1/skills", **_here())
        for name in names or [row["name"] for row in every if row["state"] in ("active", "stale")]:
            skill = client.get(f"/v1/skills/{segment(name)}", contents=True, **_here())
            files = {path: base64.b64decode(data) for path, data in skill["contents"].items()}
            for path, content in (files | {"SKILL.md": skill["text"].encode()}).items():
                target = directory / skill["name"] / path
                target.parent.mkdir(parents=True, exist_ok=True)
                target.write_bytes(content)
                if content.startswith(b"#!"):
                    target.chmod(0o755)
            written.append({key: skill[key] for key in ("name", "description", "origin", "state", "version")})
    if json:
        print_json(written)
    else:
        say(f"Wrote {len(written)} skills to {directory}.")


@app.command
def history(name: str, *, json: Json = False) -> None:
    """List a skill's versions, with their authors, reasons and outcomes."""
    rows = _get(f"/v1/skills/{segment(name)}/history")
    columns = ["version", "created_at", "author", "state", "worked", "reason"]
    print_rows(rows if json else [*map(_rated, rows)], columns, json, "")


@app.command
def diff(name: str, old: int | None = None, new: int | None = None, *, json: Json = False) -> None:
    """Compare two versions; by default, the current one with the one before it."""
    found = _get(f"/v1/skills/{segment(name)}/diff", old=old, new=new)
    if json:
        print_json(found)
    else:
        say(found["diff"] or "They are the same.")


def _change(name: str, verb: str, json: bool, **query: Any) -> None:
    with SyncClient() as client:
        skill = client.request("POST", f"/v1/skills/{segment(name)}/{verb}", query=_here() | query)
    if json:
        print_json(skill)
    else:
        say(f"{skill['name']}: version {skill['version']}, {_rated(skill)['state']}.")


@app.command
def pin(name: str, *, json: Json = False) -> None:
    """Keep a skill as it is: the curator skips it, and the agent's edits wait for you."""
    _change(name, "pin", json)


@app.command
def unpin(name: str, *, json: Json = False) -> None:
    """Let a skill change again."""
    _change(name, "unpin", json)


@app.command
def archive(name: str, *, json: Json = False) -> None:
    """Put a skill away. Nothing is deleted."""
    _change(name, "archive", json)


@app.command
def restore(name: str, *, json: Json = False) -> None:
    """Bring back a skill that was archived or merged."""
    _change(name, "restore", json)


@app.command
def rollback(name: str, to: int = 0, /, *, json: Json = False) -> None:
    """Go back to a version; by default, the one before the current one."""
    _change(name, "rollback", json, version=to)


@app.command
def merge(name: str, into: str, *, json: Json = False) -> None:
    """Fold one skill into another. Jobs that use it follow."""
    with SyncClient() as client:
        change = client.request("POST", "/v1/skills/merge", {"skill": name, "into": into})
    if json:
        print_json(change)
    else:
        say(f"Merged. To take it back: {change['command']}")


@hub.default
@hub.command(name="list")
def list_hubs(*, json: Json = False) -> None:
    """List your hubs."""
    print_rows(_get("/v1/skill-hubs"), ["name", "url"], json, "No hubs. Add one: `perdure skills hub add NAME URL`.")


@hub.command(name="add")
def add_hub(name: str, url: str, *, json: Json = False) -> None:
    """Add a git repository as a hub."""
    with SyncClient() as client:
        address = f"file://{os.path.abspath(url)}" if os.path.isdir(url) else url
        added = client.request("PUT", f"/v1/skill-hubs/{segment(name)}", {"url": address})
    if json:
        print_json(added)
    else:
        say(f"Added. Install from it with `perdure skills install {name}/SKILL`.")


@hub.command(name="remove")
def remove_hub(name: str, *, json: Json = False) -> None:
    """Remove a hub. The skills from it stay."""
    with SyncClient() as client:
        removed = client.request("DELETE", f"/v1/skill-hubs/{segment(name)}")
    if json:
        print_json(removed)
    else:
        say("Removed.")
