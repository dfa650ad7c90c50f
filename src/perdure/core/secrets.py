"""Keys: where they are found, and how they are kept out of everything else."""

import io
import json
import os
import re
import time
from collections.abc import Iterable, Mapping
from functools import lru_cache
from pathlib import Path

from perdure.core.errors import SettingsError
from perdure.core.home import Home, read_json, write_private
from perdure.core.providers import PROVIDERS
from perdure.core.text import read_text

REDACTED = "[redacted]"
# Shorter values, such as the placeholder key "none", would blank out ordinary words.
_SHORTEST_SECRET = 8
_UNSEEN = "\u200b\u200e\u200f\u2060\ufeff"  # they come along when a key is copied from a web page

_SECRET_NAME = re.compile(
    r"(?:^|_)(?:API_?KEY|KEY|TOKEN|SECRET|(?:PG)?PASSWORD|PASSWD|PASSPHRASE|CREDENTIALS?)(?:_|$)", re.I
)
_KEY_SHAPES = re.compile(
    r"\b(?:sk-[A-Za-z0-9_-]{20,}|gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{30,}|xox[abprs]-[A-Za-z0-9-]{10,}"
    r"|xapp-[A-Za-z0-9-]{10,}|AKIA[0-9A-Z]{16}|AIza[\w-]{35}|hf_[A-Za-z0-9]{30,}|\d{8,10}:AA[\w-]{33})"
    r"|-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----[\w\s+/=:,\\]{0,8000}(?:-----END [A-Z ]{0,20}PRIVATE KEY-----)?"
)
_URL_PASSWORD = re.compile(r"(://[^/\s:@]{0,100}:)[^/\s@]{1,200}@")
_SERVICE_PREFIXES = ("PERDURE_", "MODAL_", "DAYTONA_", "VERCEL_", "HONCHO_", "BRAVE_", "TAVILY_", "HF_")
_PROVIDER_KEYS = {key for provider in PROVIDERS.values() for key in provider.keys}


def is_secret(name: str, value: str = "") -> bool:
    return bool(_SECRET_NAME.search(name)) or redact(value) != value


def shareable_environment() -> dict[str, str]:
    """This process's variables, less the secret ones: what a caller sends along with its work."""
    return {name: value for name, value in os.environ.items() if not is_secret(name, value)}


def redact(text: str, values: Iterable[str] = ()) -> str:
    """Blank out the given values, and anything in the shape of a well-known key."""
    for value in values:
        text = text.replace(value, REDACTED)
    return _URL_PASSWORD.sub(rf"\1{REDACTED}@", _KEY_SHAPES.sub(REDACTED, text))


class Secrets:
    """A home's keys: from `.env`, from the shell of whoever last submitted, and from this process."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._handed_over = home.run / "keys.json"
        self._stamp: object = None
        self._found: dict[str, str] = {}
        self._values: list[str] = []

    def get(self, name: str) -> str | None:
        self._refresh()
        return self._found.get(name) or None

    def redact(self, text: str) -> str:
        self._refresh()
        return redact(text, self._values)

    def hand_over(self, environment: Mapping[str, str]) -> None:
        """Save the caller's keys where a restarted worker finds them. Keys for other programs stay behind."""
        config = self._home.config.read_bytes() if self._home.config.is_file() else b""
        keys = {
            name: value
            for name, value in environment.items()
            if is_secret(name, value)
            and (name in _PROVIDER_KEYS or name.startswith(_SERVICE_PREFIXES) or os.fsencode(name) in config)
        }
        saved, edited = read_json(self._handed_over), _modified(self._home.dotenv)
        if any(name not in saved or saved[name][0] != value or saved[name][1] < edited for name, value in keys.items()):
            saved |= {name: (value, time.time_ns()) for name, value in keys.items()}
            write_private(self._handed_over, json.dumps(saved))

    def _refresh(self) -> None:
        edited = _modified(self._home.dotenv)
        if (stamp := (edited, _modified(self._handed_over))) == self._stamp:
            return
        dotenv = _read_dotenv(self._home.dotenv, edited) if edited else {}
        saved = read_json(self._handed_over)
        # A shell's key wins over .env, unless .env was edited after that shell last submitted.
        newer = {name: value for name, (value, at) in saved.items() if at >= edited or not dotenv.get(name)}
        self._found = {**os.environ, **{name: value for name, value in dotenv.items() if value}, **newer}
        every = [*os.environ.items(), *dotenv.items(), *((name, value) for name, (value, _) in saved.items())]
        values = {value for name, value in every if _SECRET_NAME.search(name) and len(value) >= _SHORTEST_SECRET}
        self._values = sorted((value for value in values if not os.path.isabs(value)), key=len, reverse=True)
        self._stamp = stamp


def _modified(path: Path) -> int:
    try:
        return path.stat().st_mtime_ns
    except FileNotFoundError:
        return 0


@lru_cache(maxsize=4)
def _read_dotenv(path: Path, _version: int) -> dict[str, str]:
    if path.stat().st_mode & 0o077 and path.stat().st_uid == os.getuid() and os.access(path, os.W_OK):
        path.chmod(0o600)
    return read_variables(path)


def read_variables(path: Path) -> dict[str, str]:
    """A file of NAME=value lines. Nothing in it is expanded."""
    from dotenv.parser import parse_stream

    found = {}
    for entry in parse_stream(io.StringIO(read_text(path))):
        text, name = entry.original.string, (entry.key or "").strip(_UNSEEN)
        blank_lines = text[: len(text) - len(text.lstrip())].count("\n")
        place = f"{path}, line {entry.original.line + blank_lines}"
        if entry.error or (name and (entry.value is None or not re.fullmatch(r"[\w.-]+", name, re.A))):
            raise SettingsError(f"{place}: expected NAME=value.")
        if name and entry.value is not None:
            found[name] = entry.value.strip().strip(_UNSEEN)
            if found[name].startswith(tuple("“”„‘’«")):
                raise SettingsError(f"{place}: the value is in typographic quotes. Use straight ones, or none.")
    return found


def save_key(home: Home, name: str, value: str | None) -> None:
    """Set a variable in the home's .env, or remove it, keeping the rest of the file."""
    from dotenv.parser import parse_stream

    if not re.fullmatch(r"[A-Za-z_]\w*", name, re.A) or not (value or "").isprintable():
        raise SettingsError(f"{name!r} cannot be saved: a key has a plain name, and a value on one line.")
    entries = parse_stream(io.StringIO(read_text(home.dotenv) if home.dotenv.exists() else ""))
    kept = "".join(entry.original.string for entry in entries if entry.key != name).rstrip("\n")
    quoted = (value or "").replace("\\", "\\\\").replace("'", "\\'")
    home.folder(".")
    write_private(home.dotenv, (f"{kept}\n" + ("" if value is None else f"{name}='{quoted}'\n")).lstrip("\n"))
    if value is None and name in (saved := read_json(home.run / "keys.json")):
        write_private(home.run / "keys.json", json.dumps({key: each for key, each in saved.items() if key != name}))
