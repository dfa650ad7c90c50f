"""skills."""

import base64
import os
from pathlib import Path

from cyclopts import App

from perdure.cli.editing import edited
from perdure.cli.indexing import wait_until_findable
from perdure.cli.output import (
    Flag,
    Json,
    Repeated,
    Row,
    interactive,
    print_json,
    print_list,
    print_result,
    say,
    tell,
)
from perdure.cli.prompting import confirm
from perdure.cli.skill_hubs import app as hub
from perdure.client import SyncClient
from perdure.client.resources.skills import Folders
from perdure.core.errors import NotFoundError, UsageError
from perdure.core.text import one_line, read_text
from perdure.schemas.skills import (
    HubSkill,
    InvalidSkill,
    Skill,
    SkillDetail,
    SkillFigures,
    SkillPreview,
    SkillVerb,
    SkillVersion,
)

app = App(name="skills")
app.command(hub)
app.command("perdure.cli.evaluation:evolve", name="evolve", help="Improve a skill against checked tasks.")
app.command("perdure.cli.skill_tests:test", name="test", help="Replay past turns with a version and without it.")
_TEMPLATE = "---\nname: {name}\ndescription: What it does, and when to use it.\n---\n\nRequest: \nCommand: \n"


def _here() -> Folders:
    return Folders(directory=os.getcwd(), home=str(Path.home()))


def _state(skill: Skill) -> str:
    marks: list[str] = [skill.state]
    if skill.pinned:
        marks.append("pinned")
    if skill.trial:
        marks.append("trial")
    return ", ".join(marks)


def _worked(figures: SkillFigures) -> str:
    if not figures.judged:
        return ""
    return f"{figures.successes}/{figures.judged}"


@app.default
@app.command(name="list")
def list_skills(*, all: Flag = False, json: Json = False) -> None:
    """List skills.

    Parameters
    ----------
    all
        Include those that were undone or wait for approval.
    """
    with SyncClient() as client:
        skills = client.skills.list_with_invalid(every_state=all, with_bundled=True, **_here())
    empty = "No skills yet. Perdure learns them as it works, and `perdure skills install PATH` adds some."
    print_list(skills, [_skill_row(skill) for skill in skills], json, empty)


def _skill_row(skill: Skill | InvalidSkill) -> Row:
    state: str = skill.state
    worked = ""
    if isinstance(skill, Skill):
        state = _state(skill)
        worked = _worked(skill)
    return {
        "name": skill.name,
        "version": skill.version,
        "origin": skill.origin,
        "state": state,
        "worked": worked,
        "description": skill.description,
    }


@app.command
def show(name: str, *, at: int | None = None, json: Json = False) -> None:
    """Show a skill's SKILL.md.

    Parameters
    ----------
    at
        A version other than the current one.
    """
    with SyncClient() as client:
        skill = client.skills.get(name, version=at, **_here())
    print_result(skill, skill.text.rstrip(), json)
    if skill.files and not json:
        tell(f"Files: {', '.join(skill.files)}")


@app.command
def edit(name: str, *, file: Path | None = None, json: Json = False) -> None:
    """Change a skill or write a new one, in your editor.

    Parameters
    ----------
    file
        Take the new SKILL.md from here instead.
    """
    template = _TEMPLATE.format(name=name)
    with SyncClient() as client:
        old_text = _text_to_edit(client, name) or template
    text = read_text(file) if file else edited(old_text, "SKILL.md", "Give the new text with --file.")
    if text == template:
        raise UsageError("Nothing was written, so no skill was added.")
    try:
        with SyncClient() as client:
            skill = client.skills.write(text, name=name)
    except UsageError:
        if not file:
            tell(f"Your text, which was not saved:\n{text}")
        raise
    outcome = "No change."
    if skill.changed:
        outcome = f"{name} is at version {skill.version}."
    print_result(skill, outcome, json)


def _text_to_edit(client: SyncClient, name: str) -> str | None:
    """None if there is no such skill yet."""
    try:
        skill = client.skills.get(name, **_here())
    except NotFoundError:
        return None
    if skill.origin == "folder":
        raise UsageError(f"{name} is read in place. Edit it in {skill.source}.")
    return skill.text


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
    if os.path.exists(source):
        source = os.path.abspath(source)
    names = only or []
    digests = None
    with SyncClient() as client:
        if interactive() and not (yes or dry_run or json):
            preview = client.skills.install(source, only=names, replace=replace, dry_run=True).preview
            _preview(preview)
            if preview and not confirm("A skill's text and scripts steer the agent. Install?"):
                tell("Nothing was installed.")
                return
            digests = [skill.digest for skill in preview]
        report = client.skills.install(source, only=names, digests=digests, replace=replace, dry_run=dry_run)
        if not dry_run:
            wait_until_findable(client)
    if json:
        print_json(report)
        return
    if dry_run:
        _preview(report.preview)
    for skipped in report.skipped:
        say(f"Skipped {skipped.path}: {skipped.reason}")
    verb = "Would install" if dry_run else "Installed"
    say(f"{verb}: {', '.join(report.installed) or 'nothing'}.")


def _preview(skills: list[SkillPreview]) -> None:
    for skill in skills:
        about = f"{skill.bytes:,} bytes"
        if skill.replaces:
            about += f", replaces version {skill.replaces}"
        say(f"{skill.name} ({about}): {one_line(skill.description, 200)}")
        if skill.files:
            say(f"  with {one_line(', '.join(skill.files), 400)}")


@app.command
def search(query: str, *, local: Flag = False, json: Json = False) -> None:
    """Search your skills, then your hubs.

    Parameters
    ----------
    local
        Leave the hubs out.
    """
    found: list[Skill | InvalidSkill | HubSkill] = []
    with SyncClient() as client:
        found += client.skills.list_with_invalid(query=query or "-", with_bundled=True, **_here())
        if not local:
            found += client.skills.search_hubs(query)
    rows = [{"name": skill.name, "origin": skill.origin, "description": skill.description} for skill in found]
    print_list(found, rows, json, "No skill matches.")


@app.command
def export(directory: Path, *names: str, json: Json = False) -> None:
    """Write skills, or all of your own that are in use, to DIRECTORY/NAME/SKILL.md."""
    written = []
    with SyncClient() as client:
        in_use = [skill.name for skill in client.skills.list(**_here()) if skill.state in ("active", "stale")]
        for name in names or in_use:
            skill = client.skills.get(name, contents=True, **_here())
            _write_folder(directory / skill.name, skill)
            written.append(skill.model_dump(include={"name", "description", "origin", "state", "version"}))
    print_result(written, f"Wrote {len(written)} skills to {directory}.", json)


def _write_folder(folder: Path, skill: SkillDetail) -> None:
    files = {path: base64.b64decode(data) for path, data in (skill.contents or {}).items()}
    files["SKILL.md"] = skill.text.encode()
    for path, content in files.items():
        target = folder / path
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(content)
        if content.startswith(b"#!"):
            target.chmod(0o755)


@app.command
def history(name: str, *, json: Json = False) -> None:
    """List a skill's versions, with their authors, reasons and outcomes."""
    with SyncClient() as client:
        versions = client.skills.history(name, **_here())
    print_list(versions, [_version_row(version) for version in versions], json)


def _version_row(version: SkillVersion) -> Row:
    marks = []
    if version.current:
        marks.append("current")
    if version.trial:
        marks.append("trial")
    return {
        "version": version.version,
        "created": version.created_at,
        "author": version.author,
        "state": ", ".join(marks),
        "worked": _worked(version),
        "reason": version.reason,
    }


@app.command
def diff(name: str, old: int | None = None, new: int | None = None, *, json: Json = False) -> None:
    """Compare two versions; by default, the current one with the one before it.

    Parameters
    ----------
    old
        The number of the earlier version.
    new
        The number of the later version.
    """
    with SyncClient() as client:
        found = client.skills.diff(name, old=old, new=new, **_here())
    print_result(found, found.diff or "They are the same.", json)


def _change(name: str, verb: SkillVerb, as_json: bool, version: int = 0) -> None:
    with SyncClient() as client:
        skill = client.skills.change(name, verb, version=version, **_here())
    print_result(skill, f"{skill.name}: version {skill.version}, {_state(skill)}.", as_json)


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
    """Go back to a version; by default, the one before the current one.

    Parameters
    ----------
    to
        A version's number, from `perdure skills history`.
    """
    _change(name, "rollback", json, version=to)


@app.command
def merge(name: str, into: str, *, json: Json = False) -> None:
    """Fold one skill into another. Jobs that use it follow.

    Parameters
    ----------
    into
        The skill that stays.
    """
    with SyncClient() as client:
        change = client.skills.merge(name, into)
    print_result(change, f"Merged. To take it back: {change.command}", json)
