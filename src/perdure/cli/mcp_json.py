"""Servers in the JSON of READMEs and of other programs' settings, as tables for config.toml."""

import json
import os
import re
import shlex
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from perdure.core.errors import LimitError, UsageError
from perdure.core.mcp.keys import variable_for
from perdure.core.text import normalised, one_line, storable_json, typo_advice

Table = dict[str, Any]
MAX_CHARACTERS = 1_000_000
MAX_LOOSE_CHARACTERS = 50_000  # with comments and the like, which the json5 library reads slowly
MAX_SERVERS = 100

_START = re.compile(r"""\s*(\{|\[|```|//|/\*|["“'][^"”'\n]+["”']\s*:)""")
_FENCED = re.compile(r"^[ \t]*```[\w ]*\n(.*?)^[ \t]*```", re.S | re.M)
_OPENS_OBJECT = re.compile(r"(?:\s|//[^\n]*+|/\*(?:[^*]|\*(?!/))*+\*/)*+[{\[]")
_VARIABLE = re.compile(r"\$\{(?:(env|input):)?([\w.-]+)(?::-([^}]*))?\}")
_CONTAINERS = ("mcpServers", "servers", "mcp_servers", "context_servers", "mcp.servers", "mcp")
_URLS = ("url", "serverUrl", "httpUrl")
_READ = {*_URLS, "command", "args", "env", "environment", "cwd", "headers", "type", "transport", "name", "disabled"}
_READ |= {"enabled", "includeTools", "excludeTools", "disabledTools"}


@dataclass
class Servers:
    tables: dict[str, Table] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def looks_like_json(text: str) -> bool:
    return bool(_START.match(text))


def servers_in(text: str, name: str | None = None, project: Path | None = None) -> Servers:
    """`name` picks one of several servers, or names the only one. `project` is the folder that a file belongs to."""
    entries = _entries(_parsed(text), name)
    if len(entries) > MAX_SERVERS:
        raise LimitError(f"The JSON has more than {MAX_SERVERS} servers. Name the one to add.")
    found = Servers()
    for label, entry in entries.items():
        if not isinstance(entry, dict):
            raise UsageError(f"{label} is not a server. One has a command or a url.")
        found.tables[label] = _Entry(label, entry, project).table()
        if unread := [one_line(key, 40) for key in entry if key not in _READ]:
            found.notes.append(f"Left out of {label}: {', '.join(unread)}.")
    return found


def _parsed(text: str) -> Any:
    import json5

    if len(text) > MAX_CHARACTERS:
        raise LimitError(f"The JSON has more than {MAX_CHARACTERS:,} characters.")
    text = normalised(text)
    if fenced := _FENCED.search(text[:MAX_LOOSE_CHARACTERS]):
        text = fenced[1]
    text = text.rstrip().rstrip(",;")
    if not text:
        raise UsageError("The JSON is empty.")
    if not _OPENS_OBJECT.match(text):  # a fragment, such as "name": {...}
        text = f"{{{text}\n}}"
    try:
        with suppress(json.JSONDecodeError):
            return storable_json(json.loads(text, object_pairs_hook=_without_repeats))
        if len(text) > MAX_LOOSE_CHARACTERS:
            raise LimitError(f"Beyond {MAX_LOOSE_CHARACTERS:,} characters only strict JSON is read. Paste the servers.")
        return storable_json(json5.loads(text, object_pairs_hook=_without_repeats))
    except (ValueError, RecursionError) as error:
        problem = str(error).replace("<string>:", "line ", 1).rstrip(".")
        raise UsageError(f"That is not valid JSON: {problem}.{typo_advice(text)}") from None


def _without_repeats(pairs: Any) -> Table:
    table: Table = {}
    for key, value in pairs:
        if key in table and table[key] != value:
            raise UsageError(f"The JSON has {one_line(key)!r} twice, with different values. Remove one.")
        table[key] = value
    return table


def _is_server(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    command = value.get("command")
    if isinstance(command, dict):  # Zed's form, unless it is a server that is called "command"
        return "path" in command
    return command is not None or any(isinstance(value.get(key), str) for key in _URLS)


def _entries(document: Any, name: str | None) -> Table:
    while isinstance(document, dict) and not _is_server(document):
        inner = [document[key] for key in _CONTAINERS if isinstance(document.get(key), dict)]
        if not (inner := [each for each in inner if not _is_server(each)]):
            break
        document = max(inner, key=bool)
    if _is_server(document):
        if not (label := name or document.get("name")):
            raise UsageError("This server has no name. Give one first: `perdure mcp add NAME JSON`.")
        return {name or _plain_name(str(label)): document}
    if not isinstance(document, dict) or not any(map(_is_server, document.values())):
        raise UsageError('There is no server in that JSON. One has a command or a url, often under "mcpServers".')
    entries = {_plain_name(label): entry for label, entry in document.items()}
    if len(entries) < len(document):
        raise UsageError("Two servers' names differ only in signs, or after 40 characters. Rename one.")
    if not name:
        return entries
    if len(entries) == 1:
        return {name: next(iter(entries.values()))}
    if name not in entries:
        raise UsageError(f"The JSON has no server {name!r}. Name one of {', '.join(entries)}, or none to add all.")
    return {name: entries[name]}


def _plain_name(label: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]+", "-", label).strip("-_")[:40] or "server"


class _Entry:
    def __init__(self, name: str, given: Table, project: Path | None) -> None:
        self._name = name
        self._given = given
        self._project = project
        if isinstance(command := given.get("command"), dict):
            self._given = given | command | {"command": command.get("path")}

    def table(self) -> Table:
        given = self._given
        table = self._program() if given.get("command") else {}
        if url := next((given[key] for key in _URLS if given.get(key)), None):
            table |= {"url": self._text("url", url).strip(), "headers": self._pairs("headers")}
            if "sse" in (given.get("type"), given.get("transport")):
                table["transport"] = "sse"
        if given.get("disabled") in (True, "true") or given.get("enabled") in (False, "false"):
            table["enabled"] = False
        table["include"] = self._list("includeTools")
        table["exclude"] = self._list("excludeTools") + self._list("disabledTools")
        return {key: value for key, value in table.items() if value not in ([], {})}

    def _program(self) -> Table:
        program, *arguments = self._command() + self._list("args")
        folder = self._project or Path.cwd()
        if "/" in program and program[0] not in "~$":
            program = os.path.normpath(folder / program)
        table = {"command": program, "args": arguments, "env": self._pairs("env") | self._pairs("environment")}
        if cwd := self._given.get("cwd"):
            cwd = self._text("cwd", cwd)
            table["cwd"] = cwd if cwd[0] in "~$" else os.path.normpath(folder / cwd)
        elif self._project or any(each == "." or each.startswith(("./", "../")) for each in arguments):
            table["cwd"] = str(folder)
        return table

    def _command(self) -> list[str]:
        if isinstance(self._given["command"], list):
            return self._list("command")
        command = self._text("command", self._given["command"]).strip()
        if self._given.get("args") or os.path.exists(command):
            return [command]
        try:  # some programs take the whole line here
            return shlex.split(command) or [""]
        except ValueError:
            return [command]

    def _list(self, key: str) -> list[str]:
        values = self._given.get(key) or []
        if not isinstance(values, list):
            raise UsageError(f'{self._name}: {key} must be a list, such as ["a", "b"].')
        return [self._text(key, each) for each in values]

    def _pairs(self, key: str) -> dict[str, str]:
        values = self._given.get(key) or {}
        if not isinstance(values, dict):
            raise UsageError(f'{self._name}: {key} must be an object, such as {{"NAME": "value"}}.')
        return {name: self._text(key, value) for name, value in values.items() if value is not None}

    def _text(self, key: str, value: Any) -> str:
        if isinstance(value, bool | int | float):
            return json.dumps(value)
        if not isinstance(value, str):
            raise UsageError(f"{self._name}: {key} has a value that is not text.")
        return _VARIABLE.sub(self._variable, value)

    def _variable(self, found: re.Match[str]) -> str:
        """Other programs' variables become ${NAME}, or their values."""
        kind, name, default = found.groups()
        if kind == "input":
            return f"${{{variable_for(self._name, name)}}}"
        if name in ("workspaceFolder", "workspaceRoot", "CLAUDE_PROJECT_DIR"):
            return str(self._project or Path.cwd())
        if name == "userHome":
            return str(Path.home())
        if default is not None and name not in os.environ:
            return default
        return f"${{{name}}}"
