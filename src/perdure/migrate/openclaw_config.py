"""openclaw.json, with its includes followed and its secrets looked up."""

import re
from pathlib import Path
from typing import Any

from perdure.core.errors import LimitError
from perdure.core.settings.mcp import REFERENCE
from perdure.migrate.files import document, listed, table, text_of
from perdure.migrate.import_plan import ImportPlan, Table

_MOST_INCLUDES = 200
_DEEPEST_INCLUDE = 10


class Config:
    def __init__(self, found: ImportPlan, file: Path, variables: dict[str, str], stored: dict[str, str]) -> None:
        self._stored = stored
        self._found = found
        self._included = 0
        self.values: Table = {}
        self.variables = variables
        with found.reading(file):
            self.values = table(self._expanded(document(file), file, 0))
            inline = table(self.values, "env") | table(self.values, "env", "vars")
            self.variables = {name: value for name, value in inline.items() if isinstance(value, str)} | variables

    def _expanded(self, value: Any, file: Path, depth: int) -> Any:
        if isinstance(value, list):
            return [self._expanded(each, file, depth) for each in value]
        if not isinstance(value, dict):
            return value
        merged: Any = {}
        for name in listed(value.get("$include")):
            self._included += 1
            if depth >= _DEEPEST_INCLUDE or self._included > _MOST_INCLUDES:
                raise LimitError(f"{file} includes itself, or more than {_MOST_INCLUDES} files.")
            if (other := file.parent / Path(name).expanduser()).is_file():
                merged = _merged(merged, self._expanded(document(other), other, depth + 1))
            else:
                self._found.skip(other, f"{file.name} includes it, but it does not exist.")
        own = {key: self._expanded(each, file, depth) for key, each in value.items() if key != "$include"}
        return _merged(merged, own) if own else merged

    def path(self, given: str) -> Path:
        """A folder that the settings name. One inside the home is looked for where the home now is."""
        given = self.text(given, "a path")
        inside = re.search(r"(?:^|/)\.(?:openclaw|clawdbot|moltbot)/(.+)", given.replace("\\", "/"))
        return self._found.path / (inside[1] if inside else Path(given).expanduser())

    def text(self, given: Any, what: str) -> str:
        """A value that may refer to a variable or a secret. Empty, and listed, if it cannot be had."""
        if isinstance(given, dict):
            if given.get("source") == "file":
                return self._from_file(given, what)
            if given.get("source") == "store":
                if given["id"] not in self._stored:
                    self._found.skip(what, f"It refers to {given['id']}, which is not in OpenClaw's secret store.")
                return self._stored.get(given["id"], "")
            if given.get("source") != "env":
                self._found.skip(
                    what, f"It comes from a secret source of kind {given.get('source')}, which is not run."
                )
                return ""
            given = f"${{{given['id']}}}"
        if missing := [name for name in REFERENCE.findall(str(given or "")) if name not in self.variables]:
            self._found.skip(what, f"It refers to {missing[0]}, which is not in the source's .env.")
            return ""
        return REFERENCE.sub(lambda match: self.variables[match[1]], str(given or ""))

    def _from_file(self, reference: Table, what: str) -> str:
        with self._found.reading(what):
            provider = table(self.values, "secrets", "providers")[reference.get("provider", "default")]
            if not (file := self.path(provider["path"])).is_file():
                raise FileNotFoundError(f"{file} does not exist.")
            if provider.get("mode") == "singleValue":
                return text_of(file).strip()
            value = document(file)
            for part in reference["id"].split("/")[1:]:
                value = value[part.replace("~1", "/").replace("~0", "~")]
            return str(value)
        return ""


def _merged(base: Any, changes: Any) -> Any:
    if isinstance(base, list) and isinstance(changes, list):
        return base + changes
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    return base | {key: _merged(base.get(key), value) for key, value in changes.items()}
