"""Reads a Hermes Agent home."""

import json
import re
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

from perdure.core.errors import UsageError
from perdure.core.settings.gateway import PLATFORMS
from perdure.core.settings.mcp import REFERENCE
from perdure.migrate.files import add_facts, add_skills, document, listed, table, text_of, variables
from perdure.migrate.import_plan import ImportPlan, PlannedJob, Table
from perdure.migrate.settings import add_mcp_server, add_model, add_platform
from perdure.schemas.jobs import JobOptions
from perdure.schemas.memory import FactKind
from perdure.schemas.skills import SkillVerb

HOMES = ("~/.hermes",)
_MARKS = ("config.yaml", "state.db", "memories", "SOUL.md", "skills", "cron")
_SETTINGS = "model fallback_model fallback_providers custom_providers mcp_servers timezone command_allowlist"
# Perdure's setting, and the variable that holds it in Hermes.
_PLATFORM_VARIABLES = {
    "signal": {"number": "SIGNAL_ACCOUNT"},
    "matrix": {"base_url": "MATRIX_HOMESERVER"},
    "mattermost": {"base_url": "MATTERMOST_URL"},
    "email": {"address": "EMAIL_ADDRESS", "imap_host": "EMAIL_IMAP_HOST", "smtp_host": "EMAIL_SMTP_HOST"},
    "sms": {"account_sid": "TWILIO_ACCOUNT_SID", "number": "TWILIO_PHONE_NUMBER"},
    "dingtalk": {"client_id": "DINGTALK_CLIENT_ID"},
    "feishu": {"app_id": "FEISHU_APP_ID"},
    "wecom": {"bot_id": "WECOM_BOT_ID"},
    "bluebubbles": {"base_url": "BLUEBUBBLES_SERVER_URL"},
    "homeassistant": {"base_url": "HASS_URL"},
}
_MEMORY_FILES: dict[str, FactKind] = {"MEMORY.md": "fact", "USER.md": "user"}
_LEFT = {
    "auth.json": "Sign-ins cannot be moved. Use an API key.",
    "profiles": "Each profile is a home of its own: give its folder as PATH.",
    "plugins": "Plugins are written for Hermes.",
    "hooks": "Hooks are written for Hermes.",
    "scripts": "Copy those that your jobs need.",
    "pairing": "People who were paired must pair again.",
}


def read(path: Path) -> ImportPlan:
    if not any((path / name).exists() for name in _MARKS):
        raise UsageError(f"{path} is not a Hermes home: it has no config.yaml, state.db or memories.")
    found = ImportPlan("hermes", path)
    environment = variables(found)
    config: Table = {}
    with found.reading(path / "config.yaml"):
        config = table(document(path / "config.yaml"))
    with found.reading(path / "SOUL.md"):
        found.persona = text_of(path / "SOUL.md")
    for name, kind in _MEMORY_FILES.items():
        with found.reading(file := path / "memories" / name):
            add_facts(found, file, re.split(r"(?m)^[^\S\n]*§[^\S\n]*$", text_of(file)), kind)
    _skills(found)
    _settings(found, config, environment)
    _platforms(found, environment)
    with found.reading(file := path / "cron/jobs.json"):
        jobs = document(file)
        if not isinstance(jobs, list):
            jobs = listed(jobs.get("jobs"))
        for job in jobs:
            with found.reading(f"job {job.get('name') or job.get('id')}"):
                _job(found, job, config.get("timezone") or environment.get("HERMES_TIMEZONE", ""))
    if (path / "state.db").exists():
        found.history = partial(_history, found)
    for name, reason in _LEFT.items():
        if (path / name).is_file() or any((path / name).glob("*")):
            found.skip(path / name, reason)
    return found


def _skills(found: ImportPlan) -> None:
    add_skills(found, found.path / "skills")
    with found.reading(file := found.path / "skills/.usage.json"):
        for name, record in table(document(file)).items():
            marks: dict[SkillVerb, bool] = {"pin": record.get("pinned"), "archive": record.get("state") == "archived"}
            found.skill_marks[name] = [verb for verb, wanted in marks.items() if wanted]


def _settings(found: ImportPlan, config: Table, environment: dict[str, str]) -> None:
    fallbacks = [*listed(config.get("fallback_providers")), *listed(config.get("fallback_model"))]
    for place, given in enumerate([config.get("model"), *fallbacks]):
        with found.reading("config.yaml: model"):
            if given and isinstance(given, str):
                _model(found, not place, {"default": given}, config, environment)
            elif given:
                _model(found, not place, given, config, environment)
    with found.reading("config.yaml: mcp_servers"):
        for name, server in table(config, "mcp_servers").items():
            with found.reading(f"MCP server {name}"):
                add_mcp_server(found, str(name), table(server), environment)
    if zone := config.get("timezone"):
        found.settings["jobs", "timezone"] = str(zone)
    found.allowed = [str(each) for each in listed(config.get("command_allowlist"))]
    found.skip_rest("config.yaml", config, f"{_SETTINGS} _config_version")


def _model(found: ImportPlan, main: bool, given: Table, config: Table, environment: dict[str, str]) -> None:
    provider = str(given.get("provider") or "auto")
    named = [
        each for each in listed(config.get("custom_providers")) if each["name"] == provider.removeprefix("custom:")
    ]
    given = (named[0] if named else {}) | {key: value for key, value in given.items() if value}

    def filled(key: str) -> str:
        return REFERENCE.sub(lambda match: environment.get(match[1], ""), str(given.get(key) or ""))

    url = filled("base_url")
    key = filled("api_key") or environment.get(filled("key_env"), "")
    if provider in ("auto", "custom") and not url:
        url = environment.get("OPENAI_BASE_URL", "")
    if provider in ("auto", "custom") and "openrouter.ai" not in url:
        if url:
            provider = "custom"
            key = key or environment.get("OPENAI_API_KEY", "")
        else:
            provider = "openrouter"
    name = filled("default") or filled("model")
    if given.get("api_mode", "chat_completions") != "chat_completions":
        found.skip(f"model {name}", f"It speaks {given['api_mode']}. Choose it with `perdure setup --api`.")
    else:
        add_model(found, main, provider, name, url, key, given.get("context_length"))


def _platforms(found: ImportPlan, environment: dict[str, str]) -> None:
    used = {"OPENAI_BASE_URL", "HERMES_TIMEZONE"}
    for platform, kind in PLATFORMS.items():
        names = _PLATFORM_VARIABLES.get(platform, {})
        allowlist = f"{platform.upper()}_ALLOWED_USERS"
        if (own := {allowlist, *kind.keys, *names.values()}) & set(environment):
            with found.reading(platform):
                settings = {setting: environment.get(name) for setting, name in names.items()}
                add_platform(found, platform, re.split("[,;]", environment.get(allowlist, "")), **settings)
        used |= own
    found.skip_rest(".env", environment, " ".join([*used, *found.keys]))


def _job(found: ImportPlan, job: Table, zone: str) -> None:
    name = job.get("name") or job["id"]
    schedule = job["schedule"]
    if job.get("no_agent"):
        found.skip(f"job {name}", "It only runs a script, and Perdure's jobs are prompts.")
        return
    repeat = table(job, "repeat")
    runs_left = 0
    if repeat.get("times"):
        runs_left = int(repeat["times"]) - int(repeat.get("completed") or 0)
        if runs_left < 1:
            found.skip(f"job {name}", "It has had all its runs.")
            return
    when = _when(schedule)
    deliver, *others = _destinations(job)
    skills = listed(job.get("skills") or job.get("skill"))
    prompt = job.get("prompt") or ""
    if skills and not prompt:
        prompt = f"Use the skills {', '.join(skills)}."
    options = JobOptions(
        timezone=zone, repeat=runs_left, skills=skills, directory=job.get("workdir") or "", deliver=deliver
    )
    found.jobs.append(PlannedJob(f"hermes:{job.get('id') or name}", name, when, prompt, options))
    lost = {key: job.get(key) or None for key in ("script", "context_from", "enabled_toolsets", "model", "provider")}
    found.skip_rest(f"job {name}", lost | {"further places to deliver to": others or None}, "")


def _when(schedule: Table) -> Any:
    if schedule["kind"] == "interval":
        return f"every {schedule['minutes']}m"
    if schedule["kind"] == "cron":
        return schedule["expr"]
    return schedule["run_at"]


def _destinations(job: Table) -> list[str]:
    deliver = job.get("deliver") or "local"
    origin = table(job, "origin")
    if deliver == "origin" and origin:
        deliver = f"{origin['platform']}:{origin['chat_id']}"
    elif deliver == "origin":
        deliver = "local"
    return str(deliver).split(",")


def _history(found: ImportPlan) -> Iterator[Table]:
    """From a copy, since SQLite writes beside a database even to read it."""
    with found.reading(source := found.path / "state.db"), tempfile.TemporaryDirectory() as scratch:
        for suffix in ("", "-wal", "-journal"):
            if (part := source.with_name(source.name + suffix)).is_file():
                shutil.copyfile(part, Path(scratch, part.name))
        with closing(sqlite3.connect(Path(scratch, source.name))) as database:
            database.row_factory = sqlite3.Row
            database.text_factory = lambda data: data.decode(errors="replace")
            titles = {row["id"]: dict(row).get("title") for row in database.execute("SELECT * FROM sessions")}
            for row in map(dict, database.execute("SELECT * FROM messages ORDER BY session_id, id")):
                if not row.get("active", 1) and not row.get("compacted"):
                    found.skip("messages that you took back", "They were undone in Hermes.")
                elif row["role"] != "session_meta":
                    with found.reading(f"message {row['id']} of state.db"):
                        yield _message(row, titles.get(row["session_id"]))


def _message(row: Table, title: str | None) -> Table:
    content: Any = row["content"] or ""
    if content.startswith("\x00json:"):
        content = json.loads(content[6:])
    return {
        "session": row["session_id"],
        "id": str(row["id"]),
        "role": row["role"],
        "content": content,
        "time": datetime.fromtimestamp(row["timestamp"], UTC),
        "name": row.get("tool_name"),
        "tool_calls": json.loads(row.get("tool_calls") or "[]"),
        "tool_call_id": row.get("tool_call_id"),
        "title": title,
    }
