"""Carries out an import plan, or only tells what would happen. Every step can be repeated."""

import json
import time
import tomllib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from perdure.client import SyncClient
from perdure.core import settings as config
from perdure.core.errors import UsageError
from perdure.core.home import Home, write_private
from perdure.core.providers import PROVIDERS
from perdure.core.secrets import read_variables, redact, save_key
from perdure.core.text import one_line
from perdure.migrate.files import table, text_of
from perdure.migrate.import_plan import ImportPlan, Skipped, Table
from perdure.migrate.report import ImportedItem, MigrationReport
from perdure.schemas.history import ImportReport, PastMessage

Changes = dict[tuple[str, ...], Any]  # new values, by their path in config.toml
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
    _items: list[ImportedItem] = field(default_factory=list)
    _copies: dict[Path, Path] = field(default_factory=dict)

    def run(self) -> MigrationReport:
        config.load(self.home)
        self._persona()
        self._settings_and_keys()
        self._memories()
        self._skills()
        self._jobs()
        self._history()
        skipped = [
            Skipped(what=self._clean(each["what"]), reason=self._clean(each["reason"])) for each in self.found.skipped
        ]
        return MigrationReport(
            source=self.found.source,
            path=str(self.found.path),
            dry_run=not self.client,
            imported={kind: self._imported[kind] for kind in _KINDS},
            unchanged={kind: count for kind, count in self._unchanged.items() if count},
            items=self._items,
            skipped=skipped,
            earlier_versions=[str(path) for path in self._copies.values()],
        )

    def _clean(self, text: str) -> str:
        """Keys that stay behind are unknown to the service, which therefore cannot blank them out."""
        return redact(text, [key for key in (*self.found.keys.values(), self.found.model_key) if len(key) >= 8])

    def _count(self, kind: str, new: bool, name: str = "") -> None:
        if not new:
            self._unchanged[kind] += 1
            return
        self._imported[kind] += 1
        if name:
            self._items.append(ImportedItem(kind, self._clean(name)))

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
        if present:
            shown += " (replaces yours)"
        self._count(kind, True, name + shown)
        return True

    def _persona(self) -> None:
        wanted = self._clean(self.found.persona).strip()
        file = self.home.soul
        if wanted and self._may_write("persona", "SOUL.md", file, text_of(file).strip(), wanted) and self.client:
            write_private(file, wanted + "\n")

    def _settings_and_keys(self) -> None:
        found = self.found
        written = tomllib.loads(text_of(self.home.config))
        present_keys = {}
        if self.home.dotenv.exists():
            present_keys = read_variables(self.home.dotenv)
        keys = dict(found.keys)
        wanted = dict(found.settings)
        changes: Changes = {}
        if self._model(written, changes):
            if found.model_key:
                keys["PERDURE_API_KEY"] = found.model_key
            available = set(present_keys)
            if self.with_keys:
                available.update(keys)
            if fallbacks := self._usable_fallbacks(available):
                wanted["model", "fallbacks"] = fallbacks
        elif found.model_key or found.fallbacks:
            found.skip("the model's key and fallbacks", "They come only with the model.")
        for path, value in wanted.items():
            present = table(written, *path[:-1]).get(path[-1])
            shown = f" = {json.dumps(value, ensure_ascii=False)}"
            if self._may_write("settings", ".".join(path), self.home.config, present, value, shown):
                changes[path] = value
        self._allowlist(written, changes)
        if changes and self.client:
            config.update(self.home, changes)
        self._keys(keys, present_keys)

    def _model(self, written: Table, changes: Changes) -> bool:
        """Returns whether Perdure will have the source's model."""
        wanted = self.found.model
        if not wanted:
            return False
        present = {name: value for name, value in table(written, "model").items() if name != "fallbacks"}
        if not self._may_write("settings", "model", self.home.config, present, wanted, f" = {json.dumps(wanted)}"):
            return present == wanted
        for name in present | wanted:
            changes["model", name] = wanted.get(name)
        return True

    def _allowlist(self, written: Table, changes: Changes) -> None:
        allowed = list(table(written, "approvals").get("allow", []))
        for pattern in dict.fromkeys(self.found.allowed):
            self._count("settings", pattern not in allowed, f"approvals.allow += {json.dumps(pattern)}")
            if pattern not in allowed:
                allowed.append(pattern)
                changes["approvals", "allow"] = allowed

    def _keys(self, keys: dict[str, str], present: dict[str, str]) -> None:
        for name, value in keys.items():
            with self._trying(name):
                if not self.with_keys and present.get(name) != value:
                    self.found.skip(name, "Keys come over only with --with-keys.")
                elif self._may_write("keys", name, self.home.dotenv, present.get(name), value) and self.client:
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
            text = self._clean(fact["text"])
            if not self.client:
                self._count("memories", True)
                continue
            with self._trying(f"memory “{one_line(text, 40)}”"):
                added = self.client.memory.add(text, kind=fact["kind"], source=fact["source"], time=fact["time"])
                self._count("memories", added.result not in ("known", "reinforced"))

    def _skills(self) -> None:
        for name, folder in self.found.skills.items():
            if not self.client:
                self._count("skills", True, name)
                continue
            with self._trying(str(folder)):
                self._install(self.client, folder)

    def _install(self, client: SyncClient, folder: Path) -> None:
        report = client.skills.install(str(folder), origin="import", replace=self.overwrite)
        for skipped in report.skipped:
            if "installed already" in skipped.reason:
                self._count("skills", False)
            else:
                self.found.skip(skipped.path, skipped.reason.replace("--replace", "--overwrite"))
        for skill in report.preview:
            label = skill.name
            if skill.replaces:
                label += " (a new version)"
            self._count("skills", True, label)
            for verb in self.found.skill_marks.get(skill.name, []):
                client.skills.change(skill.name, verb)

    def _jobs(self) -> None:
        before = set()
        if self.client:
            before = {job.id for job in self.client.jobs.list()}
        for job in self.found.jobs:
            label = f"{job.name}, {job.schedule} (paused)"
            if not self.client:
                self._count("jobs", True, label)
                continue
            with self._trying(f"job {job.name}"):
                options = job.options | {"name": job.name, "paused": True}
                added = self.client.jobs.add(job.schedule, self._clean(str(job.prompt)), key=job.key, **options)
                self._count("jobs", added.id not in before, label)

    def _history(self) -> None:
        before = set()
        if self.client:
            before = {session.id for session in self.client.sessions.list(limit=100_000)}
        sessions: set[str] = set()
        for part in self._parts():
            if self.client:
                report = self.client.sessions.import_messages(part)
            else:
                report = ImportReport(sessions=[message.session for message in part], imported=len(part), skipped=0)
            sessions.update(report.sessions)
            self._imported["messages"] += report.imported
            self._unchanged["messages"] += report.skipped
        for session in sessions:
            self._count("sessions", session not in before)

    def _parts(self) -> Iterator[list[PastMessage]]:
        """The history, in parts that fit a request."""
        part: list[PastMessage] = []
        size = 0
        for given in self.found.history():
            with self.found.reading(f"message {given['id']} of session {given['session']}"):
                message = PastMessage.model_validate(given)
                message.content = self._clean(message.content)
                for call in message.tool_calls:
                    call["arguments"] = self._clean(call["arguments"])
                part.append(message)
                size += len(json.dumps(message.model_dump(), default=str))
            if size > _PART_BYTES:
                yield part
                part = []
                size = 0
        if part:
            yield part
