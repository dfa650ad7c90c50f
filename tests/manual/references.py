"""Writes the manual's references from the code: python -m tests.manual.references"""

import inspect
import sys
from collections import defaultdict
from pathlib import Path
from typing import Literal, get_args, get_origin

import tomlkit
from pydantic import BaseModel

from perdure.cli.main import COMMANDS, build_app
from perdure.core.settings import Settings
from perdure.core.settings.gateway import PlatformSettings
from perdure.core.settings.model import ModelChoice

FOLDER = Path(__file__).parents[2] / "docs/reference"
GENERATED = "<!-- Generated from the code by `python -m tests.manual.references`. -->"
COMMANDS_INTRODUCTION = """Every command takes `--help`. With `--json`, standard output is one JSON value, and progress goes to standard error. The
exit code is 0 when done, 1 when failed or stopped, 2 for bad usage or settings, and 130 after Ctrl-C."""  # noqa: E501
SETTINGS_INTRODUCTION = """These are the keys of `config.toml` in the home. [Settings](../settings.md) tells how to change them, and lists the
variables. A change applies from the next turn. The addresses in `[temporal]`, `[server]` and `[dashboard]` are read when
their process starts. An unknown key is an error that names the near match."""  # noqa: E501
# Perdure sets these in a turn's own copy.
INTERNAL = {"sealed_copy", "looked_up"}


def table(heading, rows):
    lines = [heading, ["---"] * len(heading), *rows]
    return "\n".join(
        "| " + " | ".join(" ".join(cell.split()).replace("|", "\\|") for cell in line) + " |" for line in lines
    )


def code(values):
    return ", ".join(f"`{value}`" for value in values)


def every_command(app, path):
    """Each with the words that call it. A group's default has the group's, unless it has a name of its own."""
    children = {name: app[name] for name in app if not name.startswith("-")}
    if app.default_command and all(child.default_command is not app.default_command for child in children.values()):
        yield path, app
    for name, child in children.items():
        yield from every_command(child, f"{path} {name}")


def describe_command(path, app):
    usage = [path]
    rows = []
    for argument in app.assemble_argument_collection(parse_docstring=True):
        if not argument.show or "--json" in argument.names:
            continue
        field = argument.field_info
        name = ", ".join(argument.names)
        if field.kind != field.KEYWORD_ONLY:
            name = argument.name.lstrip("-").replace("-", "_").upper() + "..." * (field.kind == field.VAR_POSITIONAL)
            usage.append(name if argument.required else f"[{name}]")
        elif argument.required:
            usage.append(f"{argument.name} {field.name.upper()}")
        notes = [argument.parameter.help or ""]
        if choices := argument.get_choices():
            notes.append(f"One of {code(choices)}.")
        if field.default not in (field.empty, None, False, "", ()):
            notes.append(f"By default `{field.default}`.")
        if any(notes):
            rows.append([code(name.split(", ")), " ".join(notes)])
    summary = inspect.getdoc(app.default_command).partition("Parameters\n---")[0].strip()
    return [f"### `{' '.join(usage)}`", summary, *([table(["Argument", "Meaning"], rows)] if rows else [])]


def commands():
    app = build_app()
    groups = defaultdict(list)
    for name, (_, group, _) in COMMANDS.items():
        for path, command in every_command(app[name], f"perdure {name}"):
            groups[group] += describe_command(path, command)
    parts = [part for group, described in groups.items() for part in (f"## {group}", *described)]
    return "\n\n".join(["# Commands", GENERATED, COMMANDS_INTRODUCTION, *parts]) + "\n"


def within(annotation):
    """It, and all the types that it is made of."""
    yield annotation
    for part in get_args(annotation):
        yield from within(part)


def tables_in(field):
    found = [each for each in within(field.annotation) if inspect.isclass(each) and issubclass(each, BaseModel)]
    return [each for each in found if each is not ModelChoice]


def shown_default(field):
    if field.is_required():
        return "required"
    value = field.get_default(call_default_factory=True)
    if value in (None, "", [], {}) and value is not False:
        return ""
    return f"`{tomlkit.item(value).as_string()}`"


def describe_key(name, field):
    notes = [field.description or ""]
    choices = [value for each in within(field.annotation) if get_origin(each) is Literal for value in get_args(each)]
    if name == "kind":
        return ["`kind`", "", f"{notes[0]} Write {code(choices)}."]
    if choices:
        notes.append(f"One of {code(choices)}.")
    if ModelChoice in within(field.annotation):
        notes.append("A model is `PROVIDER/NAME`, or a table with the keys of `[model]`.")
    return [f"`{name}`", shown_default(field), " ".join(notes)]


def describe_table(heading, model, path, shared=None):
    """Keys that it has unchanged from `shared` are left out."""
    inherited = {name: repr(field) for name, field in (shared.model_fields if shared else {}).items()}
    fields = {name: field for name, field in model.model_fields.items() if inherited.get(name) != repr(field)}
    rows = [describe_key(name, field) for name, field in fields.items() if not (tables_in(field) or name in INTERNAL)]
    if rows:
        yield f"## {heading}"
        if getattr(model, "keys", ()):
            yield f"Its keys in `.env` are {code(model.keys)}."
        yield table(["Key", "Default", "Meaning"], rows)
    if model is Settings.model_fields["gateway"].annotation:
        yield from describe_table("`[gateway.PLATFORM]`", PlatformSettings, "")
    for name, field in fields.items():
        inner = f"{path}.{name}".lstrip(".") + ".NAME" * (get_origin(field.annotation) is dict)
        brackets = f"`[[{inner}]]`" if get_origin(field.annotation) is list else f"`[{inner}]`"
        for each in tables_in(field):
            kind = each.model_fields.get("kind")
            title = f"{brackets} of the kind {get_args(kind.annotation)[0]}" if kind else brackets
            yield from describe_table(
                title, each, inner, PlatformSettings if issubclass(each, PlatformSettings) else None
            )


def settings():
    return "\n\n".join(["# Settings", GENERATED, SETTINGS_INTRODUCTION, *describe_table("", Settings, "")]) + "\n"


PAGES = {"commands.md": commands, "settings.md": settings}

if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for page, write in PAGES.items():
        (FOLDER / page).write_text(write())
    print(f"Wrote {', '.join(PAGES)} in {FOLDER}", file=sys.stderr)
