"""Keys: where they are found, and how they are kept out of everything else."""

import io
import json
import os
import re
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from perdure.core.errors import ForbiddenError, SettingsError, UsageError
from perdure.core.home import Home, read_json, write_private
from perdure.core.providers import PROVIDERS
from perdure.core.text import read_text
from perdure.core.unapproved import refuse_if_in_turn

REDACTED = "[redacted]"
# Shorter values, such as the placeholder key "none", would blank out ordinary words.
_SHORTEST_SECRET = 8
# A key may be cut by a limit, a page or a line's end. This many of its characters in a row are blanked out too.
_SHORTEST_PIECE = 16
_MOST_KEYS = 20
_RANDOM_PART = re.compile(r"[\w+/=-]{24,}", re.A)
_UNSEEN = "\u200b\u200e\u200f\u2060\ufeff"  # they come along when a key is copied from a web page

_SECRET_NAME = re.compile(
    r"(?:^|_)(?:API_?KEY|KEY|TOKEN|SECRET|(?:PG)?PASSWORD|PASSWD|PASSPHRASE|CREDENTIALS?)(?:_|$)", re.I
)
_KEY_SHAPES = re.compile(
    # At a word's start, or after an escaped line end or a colour code.
    r"(?=[sgxAh\d])(?:\b|(?<=\\[nt]|\dm|\[[mK]))"
    r"(?:sk-[A-Za-z0-9_-]{20,}|gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{30,}|xox[abprs]-[A-Za-z0-9-]{10,}"
    r"|xapp-[A-Za-z0-9-]{10,}|AKIA[0-9A-Z]{16}|AIza[\w-]{35}|hf_[A-Za-z0-9]{30,}|\d{8,10}:AA[\w-]{33})"
    r"""|-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----(?!(?:\\[rn])*[{$%"'`])"""  # code names the header alone
    r"[\w\s+/=:,\\]{0,8000}(?:-----END [A-Z ]{0,20}PRIVATE KEY-----)?"
)
_URL_PASSWORD = re.compile(r"(://[^/\s:@]{0,100}:)[^/\s@]{1,200}@")
# What code and manuals put where a password goes.
_PLACEHOLDER = re.compile(
    r"""[$\#%]?\{{1,3}[\w$.'"\[\]():!|?=,*+\\-]*\}{1,3}                 # {name}, ${NAME:-x}, #{name}, {{name}}
    | [$\\]\([\w.<$-]+\)                                                # $(NAME), \(name)
    | \$(?:env:)?[A-Z_][A-Z0-9_]*\b | \$\d\b | \$[a-z]{1,2}\b           # $NAME, $1, $p
    | \$(?i:[a-z_>-]*(?:pass|pw|token|key|cred|_)[a-z_]*|secret)\b      # $password, $this->dbPass
    | %[A-Z_]{3,}% | %(?:\(\w+\)|\d\$)?[svq]\b                          # %NAME%, %s, %(name)s
    | <[A-Za-z_.-]+> | <%=?[\w.\[\]'"]+%> | \[[A-Za-z_-]+\]             # <name>, <%=name%>, [name]
    | ["'][+.][\w$.()\[\]]+[+.]["']                                     # "+name+"
    | \((?:\?P?<\w+>)?(?:\.|\\[wS]|\[\^:\])[*+]\??\)                    # a group in a regular expression
    | (?<=:)(?:\*+|\.\.\.|…)(?=@)
    """,
    re.X,
)
# A port and the string's end, or a class in a regular expression: the @ belongs to something else.
_NO_PASSWORD = re.compile(r"""\d{2,5}["'][,;)\]}]|.*\[\^:?@""")
_NAMED_AS_KEY = re.compile(r"""key_(?:env|name)["']?\s*=\s*["']+(\w+)""")
_SERVICE_PREFIXES = ("PERDURE_", "MODAL_", "DAYTONA_", "VERCEL_", "HONCHO_", "BRAVE_", "TAVILY_", "HF_")
_PROVIDER_KEYS = {key for provider in PROVIDERS.values() for key in provider.keys}


def is_secret(name: str, value: str = "") -> bool:
    return bool(_SECRET_NAME.search(name)) or redact(value) != value


def shareable_environment() -> dict[str, str]:
    """This process's variables, less the secret ones: what a caller sends along with its work."""
    return {name: value for name, value in os.environ.items() if not is_secret(name, value)}


def redact(text: str, values: Iterable[str] = ()) -> str:
    """Blank out the given values, long pieces of them, and anything in the shape of a well-known key."""
    values = tuple(values)
    for value in values:
        text = text.replace(value, REDACTED)
    text = _URL_PASSWORD.sub(_without_password, _KEY_SHAPES.sub(REDACTED, text))
    for part, landmarks in _random_parts(values):
        if any(landmark in text for landmark in landmarks):
            text = _without_pieces(text, part)
    return text


def _without_password(address: re.Match[str]) -> str:
    written_out = _PLACEHOLDER.sub("", address[0]).removeprefix("://").partition(":")[2]
    if not written_out.strip("\"'\\@") or _NO_PASSWORD.match(written_out):
        return address[0]
    return f"{address[1]}{REDACTED}@"


def redact_within(value: Any, redact_text: Callable[[str], str]) -> Any:
    """Every text in a structure of dicts and lists."""
    if isinstance(value, dict):
        return {name: redact_within(item, redact_text) for name, item in value.items()}
    if isinstance(value, list):
        return [redact_within(item, redact_text) for item in value]
    return redact_text(value) if isinstance(value, str) else value


@lru_cache(maxsize=8)
def _random_parts(values: tuple[str, ...]) -> list[tuple[str, list[str]]]:
    """Each part of a value that is no plain words, with a few short texts of which any long piece holds one."""
    parts = [part for value in values for part in _RANDOM_PART.findall(value) if re.search(r"\d", part)]
    half = _SHORTEST_PIECE // 2
    return [(part, [part[at : at + half] for at in range(0, len(part) - half + 1, half)]) for part in parts]


def _without_pieces(text: str, part: str) -> str:
    windows = {part[at : at + _SHORTEST_PIECE] for at in range(len(part) - _SHORTEST_PIECE + 1)}
    starts = sorted(
        found.start() for window in windows if window in text for found in re.finditer(re.escape(window), text)
    )
    kept = []
    end = -1
    for start in starts:
        if start > end:
            kept += [text[max(end, 0) : start], REDACTED]
        end = start + _SHORTEST_PIECE
    return "".join(kept) + text[max(end, 0) :]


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

    def keys(self, name: str) -> list[str]:
        """The keys in NAME and in NAME_1 to NAME_20, which take turns."""
        self._refresh()
        numbered = (self._found.get(f"{name}_{number}") for number in range(1, _MOST_KEYS + 1))
        return list(dict.fromkeys(key for key in (self.get(name), *numbered) if key))

    def redact(self, text: str) -> str:
        self._refresh()
        return redact(text, self._values)

    def occur_in(self, text: str) -> bool:
        return self.redact(text) != text

    def redact_within(self, value: Any) -> Any:
        """Every text in a structure of dicts and lists."""
        self._refresh()
        return redact_within(value, partial(redact, values=self._values))

    def hand_over(self, environment: Mapping[str, str]) -> None:
        """Save the caller's keys where a restarted worker finds them. Keys for other programs stay behind."""
        config = self._config()
        named = _NAMED_AS_KEY.findall(config)
        keys = {
            name: value
            for name, value in environment.items()
            if (is_secret(name, value) or _unnumbered(name) in named or name in named)
            and (
                _unnumbered(name) in _PROVIDER_KEYS or name.startswith(_SERVICE_PREFIXES) or _unnumbered(name) in config
            )
        }
        saved = read_json(self._handed_over)
        edited = _modified(self._home.dotenv)
        if any(name not in saved or saved[name][0] != value or saved[name][1] < edited for name, value in keys.items()):
            saved |= {name: (value, time.time_ns()) for name, value in keys.items()}
            with suppress(ForbiddenError):  # a turn's command may still show things
                refuse_if_in_turn(self._home, os.getpid())
                write_private(self._handed_over, json.dumps(saved))

    def _config(self) -> str:
        """As text, since the keys must be known also while the settings are not valid."""
        try:
            return read_text(self._home.config)
        except UsageError:
            return ""

    def _refresh(self) -> None:
        edited = _modified(self._home.dotenv)
        if (stamp := (edited, _modified(self._handed_over), _modified(self._home.config))) == self._stamp:
            return
        dotenv = _read_dotenv(self._home.dotenv, edited) if edited else {}
        saved = read_json(self._handed_over)
        # A shell's key wins over .env, unless .env was edited after that shell last submitted.
        newer = {name: value for name, (value, at) in saved.items() if at >= edited or not dotenv.get(name)}
        self._found = {**os.environ, **{name: value for name, value in dotenv.items() if value}, **newer}
        every = [*os.environ.items(), *dotenv.items(), *((name, value) for name, (value, _) in saved.items())]
        named = _NAMED_AS_KEY.findall(self._config())
        values = {value for name, value in every if _SECRET_NAME.search(name) or {name, _unnumbered(name)} & {*named}}
        usable = (value for value in values if len(value) >= _SHORTEST_SECRET and not os.path.isabs(value))
        self._values = sorted(usable, key=len, reverse=True)
        self._stamp = stamp


def _unnumbered(name: str) -> str:
    return re.sub(r"_\d{1,2}$", "", name)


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
        text = entry.original.string
        name = (entry.key or "").strip(_UNSEEN)
        blank_lines = text[: len(text) - len(text.lstrip())].count("\n")
        place = f"{path}, line {entry.original.line + blank_lines}"
        is_assignment = entry.value is not None and re.fullmatch(r"[\w.-]+", name, re.A)
        is_blank = not name and entry.value is None
        if entry.error or not (is_assignment or is_blank):
            raise SettingsError(f"{place}: expected NAME=value.")
        if name and entry.value is not None:
            found[name] = entry.value.strip().strip(_UNSEEN)
            if found[name].startswith(tuple("“”„‘’«")):
                raise SettingsError(f"{place}: the value is in typographic quotes. Use straight ones, or none.")
    return found


def check_key(name: str, value: str) -> None:
    if not re.fullmatch(r"[A-Za-z_]\w*", name, re.A) or not value.isprintable():
        raise SettingsError(f"{name!r} cannot be saved: a key has a plain name, and a value on one line.")


def save_key(home: Home, name: str, value: str | None) -> None:
    """Set a variable in the home's .env, or remove it, keeping the rest of the file."""
    from dotenv.parser import parse_stream

    refuse_if_in_turn(home, os.getpid())
    check_key(name, value or "")
    entries = parse_stream(io.StringIO(read_text(home.dotenv) if home.dotenv.exists() else ""))
    others = [entry for entry in entries if (entry.key or "").strip(_UNSEEN) != name]
    kept = "".join(entry.original.string for entry in others).rstrip("\n")
    quoted = (value or "").replace("\\", "\\\\").replace("'", "\\'")
    home.folder(".")
    write_private(home.dotenv, (f"{kept}\n" + ("" if value is None else f"{name}='{quoted}'\n")).lstrip("\n"))
    if value is None and name in (saved := read_json(home.run / "keys.json")):
        write_private(home.run / "keys.json", json.dumps({key: each for key, each in saved.items() if key != name}))
