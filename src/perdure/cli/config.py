"""config: reading and changing config.toml and .env."""

import os
import re
import sys
import tomllib
from contextlib import suppress
from json import dumps
from typing import Annotated, Any

from cyclopts import App, Parameter

from perdure.cli.editing import open_editor
from perdure.cli.output import Json, interactive, print_json, print_result, say, tell
from perdure.cli.prompting import ask_secret
from perdure.core import settings
from perdure.core.errors import NotFoundError, SettingsError, UsageError
from perdure.core.home import Home, write_private
from perdure.core.secrets import REDACTED, Secrets, redact, redact_within, save_key
from perdure.core.settings.section import suggest
from perdure.core.text import read_text
from perdure.core.unapproved import refuse_if_in_turn

app = App(name="config")
_VARIABLE = re.compile(r"[A-Z][A-Z0-9_]*")


@app.default
@app.command
def get(key: str = "", *, json: Json = False) -> None:
    """Show a setting such as model.name, a table, or all of them, defaults included. Keys are never shown."""
    home = Home.find()
    if _VARIABLE.fullmatch(key):
        if not Secrets(home).get(key):
            raise NotFoundError(f"{key} is not set. Set it with `perdure config set {key}`.")
        print_result(REDACTED, REDACTED, json)
        return
    loaded = settings.load(home)
    value = redact_within(_find(loaded.model_dump(mode="json"), key), redact)
    if json:
        print_json(value)
    elif isinstance(value, dict):
        say(_as_toml(loaded, key))
    elif isinstance(value, str):
        say(value)
    else:
        say(dumps(value, ensure_ascii=False))


@app.command(name="set")
def set_value(
    key: str, value: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None, *, json: Json = False
) -> None:
    """Change a setting. A NAME_IN_CAPITALS goes to .env; leave its value out to be asked, or to pipe it in.

    Parameters
    ----------
    value
        Plain text, or a TOML value such as 5, true or ["a", "b"].
    """
    home = Home.find()
    if _VARIABLE.fullmatch(key):
        secret = value or _read_secret(key)
        if not secret.strip():
            raise UsageError(f"No value was given. To remove it, run `perdure config unset {key}`.")
        save_key(home, key, secret.strip())
        _done(key, home.dotenv, json)
        return
    if value is None:
        raise UsageError(f"Give a value: perdure config set {key} VALUE")
    problems = []
    for reading in _readings(value):
        try:
            settings.update(home, {_path(key): reading})
        except SettingsError as error:
            problems.append(error)
        else:
            _done(key, home.config, json)
            return
    raise problems[0]


@app.command
def unset(key: str, *, json: Json = False) -> None:
    """Return a setting to its default, or remove a variable from .env."""
    home = Home.find()
    if _VARIABLE.fullmatch(key):
        save_key(home, key, None)
        _done(key, home.dotenv, json)
        return
    with suppress(SettingsError):  # removing a key is one way to mend the file
        _find(settings.load(home).model_dump(), key)
    settings.update(home, {_path(key): None})
    _done(key, home.config, json)


@app.command
def edit(*, json: Json = False) -> None:
    """Edit config.toml in $VISUAL or $EDITOR. It is replaced only by a valid version."""
    home = Home.find()
    refuse_if_in_turn(home, os.getpid())
    draft = home.folder(".") / "config.draft.toml"
    if draft.exists() and not (home.config.exists() and home.config.stat().st_mtime > draft.stat().st_mtime):
        tell("Going on with your last draft.")
    else:
        write_private(draft, read_text(home.config) if home.config.exists() else "")
    open_editor(draft)
    try:
        settings.parse(text := read_text(draft))
    except SettingsError as error:
        raise SettingsError(f"{error} Nothing was changed. Run `perdure config edit` to mend your draft.") from None
    write_private(home.config, text)
    draft.unlink()
    _done("the settings", home.config, json)


@app.command
def path(*, json: Json = False) -> None:
    """Show where config.toml is."""
    file = str(Home.find().config)
    print_result(file, file, json)


def _as_toml(loaded: settings.Settings, key: str) -> str:
    """A table under its full name, as config.toml would have it. TOML has no way to write a value that is unset."""
    import tomlkit

    table = _find(loaded.model_dump(mode="json", exclude_none=True), key)
    if key:
        for name in reversed(_path(key)):
            table = {name: table}
    return redact(tomlkit.dumps(table)).strip()


def _read_secret(name: str) -> str:
    if interactive():
        return ask_secret(f"{name} (not shown)")
    return sys.stdin.readline(100_000)


def _path(key: str) -> tuple[str, ...]:
    if not re.fullmatch(r'(?:[\w-]+|"[^"]+")(?:\.(?:[\w-]+|"[^"]+")){0,15}', key):
        raise UsageError(f"{key!r} is not a setting's name. One looks like model.name.")
    return tuple(part.strip('"') for part in re.findall(r'[\w-]+|"[^"]+"', key))


def _find(value: Any, key: str) -> Any:
    if not key:
        return value
    for part in _path(key):
        if not isinstance(value, dict) or part not in value:
            if isinstance(value, dict) and value:
                raise NotFoundError(f"There is no setting {key}; {suggest(part, list(value))}")
            raise NotFoundError(f"There is no setting {key}.")
        value = value[part]
    return value


def _readings(typed: str) -> list[Any]:
    """What a value may mean, the likeliest first: TOML, plain text, or a list of one."""
    readings = []
    with suppress(tomllib.TOMLDecodeError, RecursionError):
        if "#" not in typed or typed[0] in "\"'[{":
            readings.append(tomllib.loads(f"value = {typed}")["value"])
    readings.append(typed)
    if not typed.startswith(("[", "{")):
        readings.append([typed])
    return readings


def _done(key: str, file: object, as_json: bool) -> None:
    if as_json:
        print_json({"changed": key, "file": str(file)})
    else:
        tell(f"Changed {key} in {file}.")
