"""Carries out an import plan, or only tells what would happen. Every step can be repeated."""

import json
import shlex
import time
import tomllib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from perdure.client import SyncClient
from perdure.core import settings as config
from perdure.core.errors import UsageError
from perdure.core.home import Home, write_private
from perdure.core.ids import owner_name
from perdure.core.providers import PROVIDERS
from perdure.core.schedules import Schedule
from perdure.core.secrets import check_key, read_variables, redact, save_key
from perdure.core.settings.gateway import PLATFORMS
from perdure.core.text import fact_mark, one_line
from perdure.migrate import zones
from perdure.migrate.files import table, text_of
from perdure.migrate.import_plan import WORKSPACE, ImportPlan, PlannedJob, Skipped, Table
from perdure.migrate.report import ImportedItem, MigrationReport
from perdure.schemas.history import ImportReport, PastMessage
from perdure.schemas.jobs import JobOptions, JobSpec

Changes = dict[tuple[str, ...], Any]  # new values, by their path in config.toml
_KINDS = ("persona", "settings", "keys", "memories", "skills", "files", "jobs", "sessions", "messages")
_PART_BYTES = 4_000_000
_KEPT = "Perdure has another already. Add --overwrite to replace it."


@dataclass
class Importer:
    """A dry run takes the same steps and writes nothing. With no client, it takes the database for empty."""

    found: ImportPlan
    home: Home
    client: SyncClient | None
    with_keys: bool = False
    overwrite: bool = False
    dry_run: bool = False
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
        self._files()
        self._jobs()
        self._history()
        skipped = [
            Skipped(what=self._clean(each["what"]), reason=self._clean(each["reason"])) for each in self.found.skipped
        ]
        return MigrationReport(
            source=self.found.source,
            path=str(self.found.path),
            dry_run=self.dry_run,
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
        except ValidationError as error:
            self.found.skip(what, config.describe(error))

    def _may_write(self, kind: str, name: str, file: Path, present: Any, wanted: Any, shown: str = "") -> bool:
        if present == wanted:
            self._count(kind, False)
            return False
        if present and not self.overwrite:
            self.found.skip(name, _KEPT)
            return False
        if present and not self.dry_run and file not in self._copies:
            self._copies[file] = self.home.folder("replaced") / f"{time.time_ns()}-{file.name}"
            write_private(self._copies[file], file.read_bytes())
        if present:
            shown += " (replaces yours)"
        self._count(kind, True, name + shown)
        return True

    def _persona(self) -> None:
        wanted = self._clean(self.found.persona).strip()
        file = self.home.soul
        if wanted and self._may_write("persona", "SOUL.md", file, text_of(file).strip(), wanted) and not self.dry_run:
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
        self._extend(("approvals", "allow"), found.allowed, written, changes)
        self._extend(("hooks",), found.hooks, written, changes)
        if changes and not self.dry_run:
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

    def _extend(self, path: tuple[str, ...], entries: list[Any], written: Table, changes: Changes) -> None:
        """Add to a setting that is a list."""
        present = list(table(written, *path[:-1]).get(path[-1], []))
        for position, entry in enumerate(entries):
            if entry in entries[:position]:
                continue
            self._count(
                "settings", entry not in present, f"{'.'.join(path)} += {json.dumps(entry, ensure_ascii=False)}"
            )
            if entry not in present:
                present.append(entry)
                changes[path] = present

    def _keys(self, keys: dict[str, str], present: dict[str, str]) -> None:
        for name, value in keys.items():
            with self._trying(name):
                check_key(name, value)
                if not self.with_keys and present.get(name) != value:
                    self.found.skip(name, "Keys come over only with --with-keys.")
                elif self._may_write("keys", name, self.home.dotenv, present.get(name), value) and not self.dry_run:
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
        held = self.client.memory.list(past=True) if self.client and self.dry_run else []
        marks = {fact_mark(fact.text) for fact in held if not fact.project}
        for fact in self.found.facts:
            text = self._clean(fact["text"])
            if self.client and not self.dry_run:
                with self._trying(f"memory “{one_line(text, 40)}”"):
                    added = self.client.memory.add(text, kind=fact["kind"], source=fact["source"], time=fact["time"])
                    self._count("memories", added.result not in ("known", "reinforced"))
            else:
                self._count("memories", fact_mark(text) not in marks)
                marks.add(fact_mark(text))

    def _skills(self) -> None:
        for name, folder in self.found.skills.items():
            marks = self.found.skill_marks.get(name, [])
            label = f"{name} (switched off)" if "archive" in marks else name
            if not self.client:
                self._count("skills", True, label)
                continue
            with self._trying(str(folder)):
                report = self.client.skills.install(
                    str(folder), only=[name], origin="import", replace=self.overwrite, dry_run=self.dry_run
                )
                if report.preview:
                    self._count("skills", True, f"{label} (a new version)" if report.preview[0].replaces else label)
                    for verb in [] if self.dry_run else marks:
                        self.client.skills.change(name, verb)
                elif "installed already" in report.skipped[0].reason:
                    self._count("skills", False)
                else:
                    self.found.skip(folder, report.skipped[0].reason.replace("--replace", "--overwrite"))

    @property
    def _workspace(self) -> Path:
        """Where chats and jobs work, unless they name a folder."""
        return self.home.path / "workspaces" / owner_name()

    def _files(self) -> None:
        for name, content in self.found.files.items():
            file = self._workspace / name
            text = content.decode(errors="replace")
            if not self.with_keys and any(len(key) >= 8 and key in text for key in self.found.keys.values()):
                self.found.skip(name, "It holds a key, and keys come over only with --with-keys.")
                continue
            present = file.read_bytes() if file.is_file() else None
            if self._may_write("files", str(file), file, present, content) and not self.dry_run:
                file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                write_private(file, content)
                if content.startswith(b"#!"):
                    file.chmod(0o700)

    def _jobs(self) -> None:
        before = self.client.jobs.list() if self.client else []
        own_zone = config.load(self.home).jobs.timezone
        sources_zone = self.found.settings.get(("jobs", "timezone"), "")
        usual_zone = sources_zone or own_zone
        for job in self.found.jobs:
            with self._trying(f"job {job.name}"):
                prompt, options = self._settled(job, usual_zone)
                is_new = (options["name"], prompt.strip()) not in {(each.name, each.prompt) for each in before}
                if self.client and not self.dry_run:
                    added = self.client.jobs.add(job.schedule, prompt, key=job.key, counts_from=job.next_run, **options)
                    is_new = added.id not in {each.id for each in before}
                target = f", to {options['deliver']}" if options.get("deliver", "") not in ("", "local") else ""
                state = "paused, and it was off" if job.is_off else "paused"
                self._count("jobs", is_new, f"{job.name}, {job.schedule}{target} ({state})")

    def _settled(self, job: PlannedJob, usual_zone: str) -> tuple[str, JobOptions]:
        """A job's prompt and options for this home. What the service would refuse is refused here, in a dry run too."""

        def placed(text: object) -> str:
            return self._clean(str(text)).replace(WORKSPACE, shlex.quote(str(self._workspace)))

        zone = zones.of(job, usual_zone)
        if zone.warning:
            self.found.skip(f"the time zone of job {job.name}", zone.warning)
        options = job.options | JobOptions(name=str(job.name), timezone=zone.name, paused=True)
        if command := options.get("command"):
            options["command"] = placed(command)
        if (deliver := options.get("deliver", "")) and deliver.partition(":")[0] not in ("local", *PLATFORMS):
            self.found.skip(f"where job {job.name} delivers", f"Perdure has no platform for {deliver}.")
            options["deliver"] = ""
        prompt = placed(job.prompt)
        JobSpec(schedule=job.schedule, prompt=prompt, **options)
        now = datetime.now(UTC)
        schedule = Schedule.parse(job.schedule, zone.name, now)
        if schedule.kind == "once" and schedule.start < now:
            self.found.skip(f"the time of job {job.name}", "It has passed, so the job runs as soon as you resume it.")
        return prompt, options

    def _history(self) -> None:
        before = {session.id for session in self.client.sessions.list(limit=100_000)} if self.client else set()
        is_new: dict[str, bool] = {}
        for part in self._parts():
            sources = list(dict.fromkeys(message.session for message in part))
            report = ImportReport(sessions=sources, imported=len(part), skipped=0)
            if self.client:
                report = self.client.sessions.import_messages(part, dry_run=self.dry_run)
            is_new |= {source: own not in before for source, own in zip(sources, report.sessions, strict=True)}
            self._imported["messages"] += report.imported
            self._unchanged["messages"] += report.skipped
        for new in is_new.values():
            self._count("sessions", new)

    def _parts(self) -> Iterator[list[PastMessage]]:
        """The history, in parts that fit a request."""
        part: list[PastMessage] = []
        size = 0
        seen = set()
        for given in self.found.history():
            if (identity := (given["session"], given["id"])) in seen:
                continue
            seen.add(identity)
            with self.found.reading(f"message {given['id']} of session {given['session']}"):
                message = PastMessage.model_validate(given)
                parts = given["content"] if isinstance(given["content"], list) else []
                if any("image" in str(each.get("type")) for each in parts):
                    self.found.skip("images in the history", "Only the text of a message is brought.")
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
