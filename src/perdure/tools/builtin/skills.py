"""The skills toolset: finding, reading, writing and running skills."""

import hashlib
import re
import shlex
from dataclasses import replace
from typing import Annotated, Any, Literal

from perdure.core.media import is_binary
from perdure.core.skills import format
from perdure.core.skills.format import Skill
from perdure.core.text import decode, one_line
from perdure.learning import briefing
from perdure.learning.learner import Learner
from perdure.learning.replays import shown
from perdure.learning.skills import examples, in_place, library, matching, scripts
from perdure.learning.trace import Trace
from perdure.runtime.process import Runtime
from perdure.store import skills
from perdure.store.sessions import SessionRecord
from perdure.store.skill_records import SkillContent, SkillRecord
from perdure.store.turn_records import TurnRecord
from perdure.tools import paging, shell
from perdure.tools.approving import approve_command
from perdure.tools.builtin.memory import WAITS, learn_once
from perdure.tools.context import ToolContext
from perdure.tools.editing import patching
from perdure.tools.tool import Result, ToolError, tool

_MOST_LISTED = 200
_LONGEST_TRIGGER = 200
_COPY = 'mkdir -p "${2%/*}" && cp "$1" "$2"'
# With `python -m`, a package of the same name in the shell's directory would come first.
_AS_MODULE = """import os, runpy, sys
sys.path[0] = os.path.dirname(sys.argv.pop(1))
runpy.run_module(sys.argv.pop(1), run_name="__main__", alter_sys=True)"""
_RUNNERS = {"py": "python3", "js": "node", "mjs": "node", "cjs": "node", "rb": "ruby", "pl": "perl", "sh": "sh"}


def places_of(runtime: Runtime, turn: TurnRecord, session: SessionRecord) -> list[str]:
    """Folders are read only on the session's own host."""
    with_bundled = turn.settings.learning.bundled_skills and not turn.settings.model.is_small
    if session.host != runtime.host:
        return in_place.places(turn.owner, "", {}, with_bundled)
    return in_place.places(turn.owner, session.directory, turn.environment, with_bundled)


def _may_read(turn: TurnRecord) -> bool:
    return turn.profile.recall


async def _use(ctx: ToolContext, name: str, how: str) -> SkillRecord:
    if ctx.turn.kind == "replay":
        return await shown.named(ctx.runtime.db, ctx.turn, name)
    row = await library.usable(ctx.runtime.db, ctx.turn.owner, name, places_of(ctx.runtime, ctx.turn, ctx.session))
    if ctx.turn.kind != "review":
        await skills.record_use(ctx.runtime.db, row, ctx.turn.id, how)
    return row


@tool("skills", "read", core=True, available=_may_read)
async def skills_list(ctx: ToolContext, query: Annotated[str, "Words to find; empty lists all."] = "") -> str:
    """List or search skills."""
    db = ctx.runtime.db
    owner = ctx.turn.owner
    places = places_of(ctx.runtime, ctx.turn, ctx.session)
    most = paging.limit_for(ctx, _MOST_LISTED)
    if query:
        rows = await matching.search(ctx.runtime, owner, query, places, 20)
    else:
        rows = await skills.every(db, owner, places)
    lines = [f"{row.name}: {one_line(row.description, 200)}" for row in rows if row.state in library.USABLE]
    more = paging.footer(ctx, most, f"[{len(lines) - most} more; give a query.]") if len(lines) > most else []
    return "\n".join(lines[:most] + more) or "No skills."


@tool("skills", "read", core=True, available=_may_read)
async def skill_view(
    ctx: ToolContext, name: Annotated[str, "The skill."], file_path: Annotated[str, "One of its files."] = ""
) -> str:
    """Read a skill, or one of its files."""
    row = await _use(ctx, name, "viewed")
    if file_path in ("", format.MAIN_FILE):
        return f"{row.name}: {row.description}\n\n{row.body}{briefing.files_of(row, row.name)}"
    path = _file_of(row, row.name, file_path)
    content = (await skills.files(ctx.runtime.db, row.owner, {path: row.files[path]}))[path]
    if is_binary(content):
        description = f"{path} is a binary file of {len(content):,} bytes."
        if ctx.in_script:
            raise ToolError(description)
        return description
    text = decode(content)
    return text if text or ctx.in_script else "[Empty.]"


def _file_of(row: SkillContent, skill: str, given: str) -> str:
    name = given.removeprefix("{baseDir}/").removeprefix("./")
    for path in (name, f"scripts/{name}"):
        if path in row.files:
            return path
    raise ToolError(f"The skill {skill} has no file {given}.{briefing.files_of(row, skill)}")


@tool("skills", "resume", core=True, available=lambda turn: turn.profile.recall and turn.profile.learn)
async def skill_manage(
    ctx: ToolContext,
    action: Annotated[Literal["create", "patch", "add_script"], "patch edits or appends."],
    name: Annotated[str, "The skill."],
    content: Annotated[str, "The body, the script, or text to append."] = "",
    description: Annotated[str, "When to use it."] = "",
    old_string: Annotated[str, "For patch: text to replace."] = "",
    new_string: Annotated[str, "Its replacement."] = "",
    quote: Annotated[str, "The user's exact words."] = "",
    file_path: Annotated[str, "For add_script: the file that ran."] = "",
    parameters: Annotated[list[str] | None, "The script's arguments, by name."] = None,
) -> str:
    """Save a short procedure: one that worked, with its command copied exactly, or one that the user taught."""

    async def change(by: Learner) -> str:
        requests = _requests(by.trace, content or new_string, quote)
        reason = f"“{one_line(quote, 200)}”" if quote else f"Learned in turn {by.trace.turn_id}."
        if action == "create":
            skill = format.parse(content if content.lstrip().startswith("---") else _headed(description, content), name)
            skill = replace(skill, name=format.slug(name) or skill.name).triggered_by(*requests)
            made = await by.create(skill, reason, quote)
        else:
            row = await library.usable(by.tx, by.by.owner, name, places_of(ctx.runtime, ctx.turn, ctx.session))
            old = await library.whole(by.tx, row)
            if action == "add_script":
                text = content or scripts.text_of(by.trace.steps, file_path.rpartition("/")[2])
                new = _with_script(old, file_path, text, parameters or [])
            else:
                body = f"{old.body}\n\n{content or new_string}".rstrip()
                if old_string:
                    body = patching.replace(old.body, old_string, new_string or content, False)
                new = replace(old, body=body, description=description or old.description).triggered_by(*requests)
            made = await by.revise(row, new, reason, quote)
        if not made:
            return "The skill says that already."
        return WAITS if made.held else "Saved, on trial."

    return await learn_once(ctx, change)


def _requests(trace: Trace, content: str, quote: str) -> list[str]:
    """Phrases to recall the skill by: those of its examples, or else the message, unless that is the lesson itself."""
    requests = [example.request for example in examples.split(content)[1]]
    asked = [said.text for said in trace.said if said.turn_id == trace.turn_id][:1]
    is_lesson = quote or any(step.is_given_in(text) for text in asked for step in trace.steps_of(trace.turn_id))
    if not requests and not is_lesson:
        requests = asked
    return [text for text in requests if len(text) <= _LONGEST_TRIGGER]


def _headed(description: str, body: str) -> str:
    if not description.strip():
        raise ToolError("Give a `description` that says when to use the skill.")
    return format.render(Skill("", description, body))


def _with_script(skill: Skill, path: str, content: str, parameters: list[str]) -> Skill:
    if not all(re.fullmatch(r"[\w-]{1,50}", each) for each in parameters) or len(path) > 150:
        raise ToolError("A script has a short path, and parameters that are single words.")
    path = format.checked_path(f"scripts/{path.removeprefix('scripts/')}")
    added = replace(skill, files=skill.files | {path: content.encode()})
    return added.noting(f"parameters.{path}", " ".join(parameters))


def _may_run(turn: TurnRecord) -> bool:
    """A script is a command, so a turn that may run none may run no script."""
    barred = "terminal" in {*turn.profile.without, *turn.settings.tools.disabled}
    named = turn.profile.tools is None or bool({"terminal", "skill_run"} & {*turn.profile.tools})
    return turn.profile.recall and named and not barred


@tool("skills", "resume", sandbox=True, timeout=None, available=_may_run)
async def skill_run(
    ctx: ToolContext,
    name: Annotated[str, "The skill."],
    script: Annotated[str, "Its path in the skill."],
    arguments: Annotated[list[Any] | dict[str, Any] | None, "In order, or by the names of its parameters."] = None,
) -> Result:
    """Run one of a skill's scripts in the sandbox, with the skill's other files beside it."""
    row = await _use(ctx, name, "ran")
    version = await library.version_of(ctx.runtime.db, row, await ctx.remember("version", row.version))
    skill = await library.with_files(ctx.runtime.db, version, row.name)
    path = _file_of(version, row.name, script)
    given = _in_order(arguments or [], skill.parameters(path))
    source = decode(skill.files[path])
    first = source.partition("\n")[0]
    runner = first[2:].split() if first.startswith("#!") else [_RUNNERS.get(path.rpartition(".")[2], "sh")]
    # The lines of a shell script need the approval that they would need if typed.
    lines = source if runner and runner[-1].endswith("sh") else ""
    await approve_command(ctx, f"{shlex.join([f'{skill.name}/{path}', *given])}\n{lines}".strip())
    files = await ctx.files()
    folder = f"{files.runner.place.state}/skills/{skill.name}-{version.digest[:12]}"
    if await files.read(f"{folder}.complete") is None:
        for each, content in skill.files.items():
            # Contents are kept by their hash, so a new version uploads only the files that changed.
            kept = f"{files.runner.place.state}/skills/by-hash/{hashlib.sha256(content).hexdigest()}"
            if (await files.sh(_COPY, kept, f"{folder}/{each}")).code:
                await files.write(kept, content)
                if (failed := await files.sh(_COPY, kept, f"{folder}/{each}")).code:
                    raise ToolError(f"Cannot place {each} in the sandbox: {failed.stderr.decode(errors='replace')}")
        await files.sh('chmod -R u+x "$1"', folder)
        await files.write(f"{folder}.complete", b"")
    await files.write(f"{folder}/{path}", source.encode())  # what was approved, with Unix line ends
    variables = f'SKILL_DIR={shlex.quote(folder)} PYTHONPATH={shlex.quote(folder)}"${{PYTHONPATH:+:$PYTHONPATH}}"'
    command = f"{variables} {shlex.join([*_program(runner, folder, path, source), *given])}"
    return (await shell.run(ctx, command, ctx.turn.settings.agent.command_timeout)).result()


def _program(runner: list[str], folder: str, path: str, source: str) -> list[str]:
    """A Python script with relative imports works only as a module of its package."""
    is_python = any("python" in word for word in runner) and path.endswith(".py")
    if is_python and "/" in path and re.search(r"^[ \t]*from \.", source, re.M):
        return [*runner, "-c", _AS_MODULE, f"{folder}/{path}", path.removesuffix(".py").replace("/", ".")]
    return [*runner, f"{folder}/{path}"]


def _in_order(given: list[Any] | dict[str, Any], parameters: list[str]) -> list[str]:
    if isinstance(given, dict):
        if {*given} != {*parameters}:
            raise ToolError(f"The script takes {', '.join(parameters) or 'a list of arguments'}.")
        given = [given[each] for each in parameters]
    if len(given) < len(parameters):
        raise ToolError(f"The script takes {', '.join(parameters)}.")
    return [str(each) for each in given]
