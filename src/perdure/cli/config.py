"""config: reading and changing config.toml and .env."""

import re
import sys
import tomllib
from contextlib import suppress
from json import dumps
from typing import Annotated, Any

from cyclopts import App, Parameter

from perdure.cli.editing import open_editor
from perdure.cli.output import Json, interactive, print_json, say, tell
from perdure.core import settings
from perdure.core.errors import NotFoundError, SettingsError, UsageError
from perdure.core.home import Home, write_private
from perdure.core.secrets import REDACTED, Secrets, redact, save_key
from perdure.core.settings.section import suggest
from perdure.core.text import read_text

app = App(name="config")
_VARIABLE = re.compile(r"[A-Z][A-Z0-9_]*")


@app.default
@app.command
def get(key: str = "", *, json: Json = False) -> None:
    """Show a setting such as model.name, a table, or all of them, defaults included. Keys are never shown."""
    import tomlkit

    home = Home.find()
    if _VARIABLE.fullmatch(key):
        if not Secrets(home).get(key):
            raise NotFoundError(f"{key} is not set. Set it with `perdure config set {key}`.")
        if json:
            return print_json(REDACTED)
        return say(REDACTED)
    loaded = settings.load(home)
    value = _find(loaded.model_dump(mode="json"), key)
    if json:
        return print_json(value)
    if isinstance(value, dict):
        return say(redact(tomlkit.dumps(_find(settings.snapshot(loaded), key))).rstrip())
    return say(value if isinstance(value, str) else dumps(value, ensure_ascii=False))


@app.command(name="set")
def set_value(
    key: str, value: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None, *, json: Json = False
) -> None:
    """Change a setting. A NAME_IN_CAPITALS goes to .env; leave its value out to be asked, or to pipe it in."""
    home = Home.find()
    if _VARIABLE.fullmatch(key):
        from getpass import getpass

        secret = value or (getpass(f"{key} (not shown): ") if interactive() else sys.stdin.readline(100_000))
        if not secret.strip():
            raise UsageError(f"No value was given. To remove it, run `perdure config unset {key}`.")
        save_key(home, key, secret.strip())
        return _done(key, home.dotenv, json)
    if value is None:
        raise UsageError(f"Give a value: perdure config set {key} VALUE")
    problems = []
    for reading in _readings(value):
        try:
            settings.update(home, {_path(key): reading})
        except SettingsError as error:
            problems.append(error)
        else:
            return _done(key, home.config, json)
    raise problems[0]


@app.command
def unset(key: str, *, json: Json = False) -> None:
    """Return a setting to its default, or remove a variable from .env."""
    home = Home.find()
    if _VARIABLE.fullmatch(key):
        save_key(home, key, None)
        return _done(key, home.dotenv, json)
    with suppress(SettingsError):  # removing a key is one way to mend the file
        _find(settings.load(home).model_dump(), key)
    settings.update(home, {_path(key): None})
    return _done(key, home.config, json)


@app.command
def edit(*, json: Json = False) -> None:
    """Edit config.toml in $VISUAL or $EDITOR. It is replaced only by a valid version."""
    home = Home.find()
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
    (print_json if json else say)(str(Home.find().config))


def _path(key: str) -> tuple[str, ...]:
    if not re.fullmatch(r'(?:[\w-]+|"[^"]+")(?:\.(?:[\w-]+|"[^"]+")){0,15}', key):
        raise UsageError(f"{key!r} is not a setting's name. One looks like model.name.")
    return tuple(part.strip('"') for part in re.findall(r'[\w-]+|"[^"]+"', key))


def _find(value: Any, key: str) -> Any:
    for part in _path(key) if key else ():
        if not isinstance(value, dict) or part not in value:
            hint = f"; {suggest(part, list(value))}" if isinstance(value, dict) and value else "."
            raise NotFoundError(f"There is no setting {key}{hint}")
        value = value[part]
    return value


def _readings(typed: str) -> list[Any]:
    """What a value may mean, the likeliest first: TOML, plain text, or a list of one."""
    with suppress(tomllib.TOMLDecodeError, RecursionError):
        if "#" not in typed or typed[0] in "\"'[{":
            return [tomllib.loads(f"value = {typed}")["value"], typed, *([[typed]] * (typed[0] not in "[{"))]
    return [typed] if typed.startswith(("[", "{")) else [typed, [typed]]


def _done(key: str, file: object, as_json: bool) -> None:
    if as_json:
        return print_json({"changed": key, "file": str(file)})
    return tell(f"Changed {key} in {file}.")
