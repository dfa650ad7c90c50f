"""Puts belongings in place, or only tells what would happen. Every step can be repeated."""

import json
import time
import tomllib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from perdure.client import SyncClient, segment
from perdure.core import settings as config
from perdure.core.errors import UsageError
from perdure.core.home import Home, write_private
from perdure.core.providers import PROVIDERS
from perdure.core.secrets import read_variables, redact, save_key
from perdure.core.text import one_line
from perdure.migrate.files import table, text_of
from perdure.migrate.import_plan import ImportPlan, Table
from perdure.schemas.history import PastMessage

_KINDS = ("persona", "settings", "keys", "memories", "skills", "jobs", "sessions", "messages")
_PART_BYTES = 4_000_000
_KEPT = "Perdure has another already. Add --overwrite to replace it."


@dataclass
class Importer:
    """With no client, nothing is written or started, so what the database holds already is not known."""

    found: ImportPlan
    home: Home
    client: SyncClient | None
    with_keys: bool = False
    overwrite: bool = False
    _imported: Counter[str] = field(default_factory=Counter)
    _unchanged: Counter[str] = field(default_factory=Counter)
    _items: list[dict[str, str]] = field(default_factory=list)
    _copies: dict[Path, Path] = field(default_factory=dict)

    def run(self) -> Table:
        config.load(self.home)
        self._persona()
        self._settings_and_keys()
        for step in (self._memories, self._skills, self._jobs, self._history):
            step()
        return {
            "source": self.found.source,
            "path": str(self.found.path),
            "dry_run": not self.client,
            "imported": {kind: self._imported[kind] for kind in _KINDS},
            "unchanged": dict(+self._unchanged),
            "items": self._items,
            "skipped": [{key: self._clean(text) for key, text in each.items()} for each in self.found.skipped],
            "earlier_versions": [str(path) for path in self._copies.values()],
        }

    def _clean(self, text: str) -> str:
        """Keys that stay behind are unknown to the service, which therefore cannot blank them out."""
        return redact(text, [key for key in (*self.found.keys.values(), self.found.model_key) if len(key) >= 8])

    def _count(self, kind: str, new: bool, name: str = "") -> None:
        (self._imported if new else self._unchanged)[kind] += 1
        if new and name:
            self._items.append({"kind": kind, "name": self._clean(name)})

    @contextmanager
    def _trying(self, what: str) -> Iterator[None]:
        try:
            yield
        except UsageError as error:
            self.found.skip(what, str(error))

    def _may_write(self, kind: str, name: str, file: Path, present: Any, wanted: Any, shown: str = "") -> bool:
        if present == wanted:
            self._count(kind, False)
            return False
        if present and not self.overwrite:
            self.found.skip(name, _KEPT)
            return False
        if present and self.client and file not in self._copies:
            self._copies[file] = self.home.folder("replaced") / f"{time.time_ns()}-{file.name}"
            write_private(self._copies[file], file.read_bytes())
        self._count(kind, True, name + shown + " (replaces yours)" * bool(present))
        return True

    def _persona(self) -> None:
        wanted = self._clean(self.found.persona).strip()
        file = self.home.soul
        if wanted and self._may_write("persona", "SOUL.md", file, text_of(file).strip(), wanted) and self.client:
            write_private(file, wanted + "\n")

    def _settings_and_keys(self) -> None:
        found = self.found
        written = tomllib.loads(text_of(self.home.config))
        keys = dict(found.keys)
        present_keys = read_variables(self.home.dotenv) if self.home.dotenv.exists() else {}
        changes: dict[tuple[str, ...], Any] = {}
        wanted = dict(found.settings)
        own = {name: value for name, value in table(written, "model").items() if name != "fallbacks"}
        if found.model:
            shown = f" = {json.dumps(found.model)}"
            if self._may_write("settings", "model", self.home.config, own, found.model, shown):
                changes |= {("model", name): found.model.get(name) for name in own | found.model}
                own = found.model
        if found.model and own == found.model:
            keys |= {"PERDURE_API_KEY": found.model_key} if found.model_key else {}
            if fallbacks := self._usable_fallbacks({*present_keys, *(keys if self.with_keys else ())}):
                wanted["model", "fallbacks"] = fallbacks
        elif found.model_key or found.fallbacks:
            found.skip("the model's key and fallbacks", "They come only with the model.")
        for path, value in wanted.items():
            present = table(written, *path[:-1]).get(path[-1])
            shown = f" = {json.dumps(value, ensure_ascii=False)}"
            if self._may_write("settings", ".".join(path), self.home.config, present, value, shown):
                changes[path] = value
        allowed = list(table(written, "approvals").get("allow", []))
        for pattern in dict.fromkeys(found.allowed):
            self._count("settings", pattern not in allowed, f"approvals.allow += {json.dumps(pattern)}")
            if pattern not in allowed:
                allowed.append(pattern)
                changes["approvals", "allow"] = allowed
        if changes and self.client:
            config.update(self.home, changes)
        for name, value in keys.items():
            with self._trying(name):
                if not self.with_keys and present_keys.get(name) != value:
                    found.skip(name, "Keys come over only with --with-keys.")
                elif self._may_write("keys", name, self.home.dotenv, present_keys.get(name), value) and self.client:
                    save_key(self.home, name, value)

    def _usable_fallbacks(self, keys: set[str]) -> list[Table]:
        """A fallback without its key would make every turn fail."""
        usable = []
        for each in self.found.fallbacks:
            needed = (each["key_env"],) if "key_env" in each else PROVIDERS[each["provider"]].keys
            if not needed or keys & set(needed):
                usable.append(each)
            else:
                self.found.skip(f"fallback model {each.get('name')}", f"It needs {needed[0]}.")
        return usable

    def _memories(self) -> None:
        for fact in self.found.facts:
            with self._trying(f"memory “{one_line(self._clean(fact['text']), 40)}”"):
                body = fact | {"text": self._clean(fact["text"])}
                kept = self.client.request("POST", "/v1/memory", body, repeatable=True) if self.client else {}
                self._count("memories", kept.get("result") not in ("known", "reinforced"))

    def _skills(self) -> None:
        for name, folder in self.found.skills.items():
            if not self.client:
                self._count("skills", True, name)
                continue
            with self._trying(str(folder)):
                body = {"source": str(folder), "origin": "import", "replace": self.overwrite}
                done = self.client.request("POST", "/v1/skills/install", body, repeatable=True)
                for each in done["skipped"]:
                    if "installed already" in each["reason"]:
                        self._count("skills", False)
                    else:
                        self.found.skip(each["path"], each["reason"].replace("--replace", "--overwrite"))
                for each in done["preview"]:
                    self._count("skills", True, each["name"] + " (a new version)" * bool(each["replaces"]))
                    for verb in self.found.skill_marks.get(each["name"], []):
                        self.client.request("POST", f"/v1/skills/{segment(each['name'])}/{verb}")

    def _jobs(self) -> None:
        before = {job["id"] for job in self.client.get("/v1/jobs")} if self.client else set()
        for job in self.found.jobs:
            with self._trying(f"job {job['name']}"):
                body = job | {"paused": True, "prompt": self._clean(str(job["prompt"]))}
                made = self.client.request("POST", "/v1/jobs", body, repeatable=True) if self.client else {}
                self._count("jobs", made.get("id") not in before, f"{job['name']}, {job['schedule']} (paused)")

    def _history(self) -> None:
        before = {each["id"] for each in self.client.sessions(100_000)} if self.client else set()
        sessions: set[str] = set()
        for part in self._parts():
            if self.client:
                done = self.client.request("POST", "/v1/sessions/import", {"messages": part}, repeatable=True)
            else:
                done = {"sessions": [each["session"] for each in part], "imported": len(part), "skipped": 0}
            sessions.update(done["sessions"])
            self._imported["messages"] += done["imported"]
            self._unchanged["messages"] += done["skipped"]
        for session in sessions:
            self._count("sessions", session not in before)

    def _parts(self) -> Iterator[list[Table]]:
        part: list[Table] = []
        size = 0
        for given in self.found.history():
            with self.found.reading(f"message {given['id']} of session {given['session']}"):
                message = PastMessage.model_validate(given)
                message.content = self._clean(message.content)
                message.tool_calls = [
                    call | {"arguments": self._clean(call["arguments"])} for call in message.tool_calls
                ]
                part.append(message.model_dump(exclude={"time"}) | {"time": message.time and message.time.isoformat()})
                size += len(json.dumps(part[-1]))
            if size > _PART_BYTES:
                yield part
                part = []
                size = 0
        if part:
            yield part
