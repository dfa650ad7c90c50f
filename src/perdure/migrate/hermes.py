"""Reads a Hermes Agent home."""

import json
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from string import Template
from typing import Any

from perdure.core.errors import UsageError
from perdure.core.settings.gateway import PLATFORMS
from perdure.core.settings.mcp import REFERENCE
from perdure.core.skills.format import slug
from perdure.migrate import hermes_hooks, hermes_jobs
from perdure.migrate.database import copy_of
from perdure.migrate.files import (
    add_facts,
    add_outside_skills,
    add_skills,
    document,
    listed,
    switch_off_skills,
    table,
    text_of,
    variables,
)
from perdure.migrate.import_plan import ImportPlan, Table
from perdure.migrate.settings import SourceModel, add_mcp_server, add_model, add_platform, add_time_zone
from perdure.schemas.memory import FactKind
from perdure.schemas.skills import SkillVerb

HOMES = ("~/.hermes",)
_MARKS = ("config.yaml", "state.db", "memories", "SOUL.md", "skills", "cron")
_SETTINGS = "model fallback_model fallback_providers custom_providers mcp_servers timezone command_allowlist"
_SETTINGS += " providers skills hooks hooks_auto_accept agent"
_MODEL_SETTINGS = "default model provider base_url api_key key_env api_mode context_length max_tokens"
# What "always" adds to command_allowlist is the name of a rule. These are the beginnings of those in Hermes 0.19.
_RULE = re.compile(
    r"delete in |recursive |Windows |PowerShell |world/|format filesystem|disk copy|write to block|SQL |overwrite "
    r"|stop/restart |kill (all processes|process|hermes/)|force kill|fork bomb|pipe |execute |xargs with |sudo with "
    r"|find -(delete$|exec/)|start gateway |copy/move |in-place |\w+ (command|execution) via |git (branch )?force "
    r"|git clean with |chmod \+x followed |execute_code$|plugin_rule:|tirith:|.* \([a-z][a-z /-]+\)$"
)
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
    "hooks": "These hooks are Python for Hermes's own gateway. Only the shell hooks of config.yaml can be moved.",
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
    _skills(found, config, environment)
    hermes_hooks.read(found, config)
    _settings(found, config, environment)
    with found.reading("config.yaml: agent"):
        _instructions_and_limits(found, config)
    _platforms(found, environment)
    zone = add_time_zone(found, environment.get("HERMES_TIMEZONE") or config.get("timezone"))
    hermes_jobs.read(found, zone, environment)
    if (path / "state.db").exists():
        found.history = partial(_history, found)
    for name, reason in _LEFT.items():
        if (path / name).is_file() or any((path / name).glob("*")):
            found.skip(path / name, reason)
    handled = " ".join([*_MARKS, *_LEFT, ".env state.db-* scripts shell-hooks-allowlist.json *.lock"])
    found.skip_other_files(path, handled, "These were not read.")
    return found


def _skills(found: ImportPlan, config: Table, environment: dict[str, str]) -> None:
    add_skills(found, found.path / "skills")
    with found.reading(file := found.path / "skills/.usage.json"):
        for name, record in table(document(file)).items():
            marks: dict[SkillVerb, bool] = {"pin": record.get("pinned"), "archive": record.get("state") == "archived"}
            found.skill_marks[slug(name)] = [verb for verb, wanted in marks.items() if wanted]
    with found.reading("config.yaml: skills"):
        given = table(config, "skills")
        variables = {"HOME": str(Path.home()), "HERMES_HOME": str(found.path)} | environment
        for folder in listed(given.get("external_dirs")):
            add_outside_skills(found, found.path / Path(Template(str(folder)).safe_substitute(variables)).expanduser())
        switch_off_skills(found, listed(given.get("disabled")))
        found.skip_rest("config.yaml, skills", given, "external_dirs disabled")


def _settings(found: ImportPlan, config: Table, environment: dict[str, str]) -> None:
    fallbacks = [*listed(config.get("fallback_providers")), *listed(config.get("fallback_model"))]
    providers: dict[str, Table] = {}
    with found.reading("config.yaml: providers"):
        providers = _providers(config)
    used = set()
    for place, given in enumerate([config.get("model"), *fallbacks]):
        with found.reading("config.yaml: model"):
            if given:
                used.add(
                    _model(
                        found,
                        not place,
                        {"default": given} if isinstance(given, str) else given,
                        providers,
                        environment,
                    )
                )
    for name, provider in providers.items():
        if not used & {name, slug(str(provider.get("name", "")))}:
            found.skip_provider(name)
    with found.reading("config.yaml: mcp_servers"):
        for name, server in table(config, "mcp_servers").items():
            with found.reading(f"MCP server {name}"):
                add_mcp_server(found, str(name), table(server), environment)
    for entry in map(str, listed(config.get("command_allowlist"))):
        if _RULE.match(entry):
            found.skip(f"allowed command “{entry}”", "It names a rule of Hermes, and no command. Perdure will ask.")
        else:
            found.allowed.append(entry)
    found.skip_rest("config.yaml", config, f"{_SETTINGS} _config_version")


def _instructions_and_limits(found: ImportPlan, config: Table) -> None:
    agent = table(config, "agent")
    if prompt := agent.get("system_prompt"):
        found.persona = f"{found.persona.strip()}\n\n{prompt}".strip()
    if agent.get("disabled_toolsets"):
        found.skip_limit("config.yaml: agent.disabled_toolsets", "Switch tools off in tools.disabled.")
    if (backend := table(config, "terminal").get("backend") or "local") != "local":
        found.skip_limit(
            f"config.yaml: terminal.backend = {backend}", "Add it under [backends], and name it in agent.backend."
        )
    found.skip_rest("config.yaml, agent", agent, "system_prompt disabled_toolsets")


def _providers(config: Table) -> dict[str, Table]:
    """Those that the user has defined, in the older list or the newer table, with the keys that `model` has."""
    providers = {slug(str(each["name"])): each for each in listed(config.get("custom_providers"))}
    for name, given in table(config, "providers").items():
        renamed = {
            "base_url": given.get("api") or given.get("url"),
            "model": given.get("default_model"),
            "api_mode": given.get("transport"),
        }
        providers[slug(str(name))] = {key: value for key, value in renamed.items() if value} | given
    return providers


def _model(found: ImportPlan, main: bool, own: Table, providers: dict[str, Table], environment: dict[str, str]) -> str:
    """Returns the name of its provider."""
    provider = str(own.get("provider") or "auto").lower()
    wanted = slug(provider.removeprefix("custom:"))
    named = [each for name, each in providers.items() if wanted in (name, slug(str(each.get("name", ""))))]
    given = (named[0] if named else {}) | {key: value for key, value in own.items() if value}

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
    if not key and (variable := filled("key_env")):
        found.skip(f"the key for {name}", f"It is {variable}, which is not in the source's .env.")
    more = {"max_output_tokens": given.get("max_tokens"), "extra_body": given.get("extra_body")}
    window = int(given.get("context_length") or 0)
    add_model(found, main, SourceModel(provider, name, url, key, filled("api_mode"), window, more))
    found.skip_rest(f"model {name}", given, f"{_MODEL_SETTINGS} name api url default_model transport extra_body")
    return wanted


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
    for name in sorted(name for name in environment if name.endswith("_HOME_CHANNEL")):
        used.add(name)
        found.skip(name, "Jobs that delivered there still do. Anything else goes to your latest private chat.")
    found.skip_rest(".env", environment, " ".join([*used, *found.keys]))


def _history(found: ImportPlan) -> Iterator[Table]:
    with found.reading(source := found.path / "state.db"), copy_of(source) as database:
        if "messages" not in database.tables:
            raise UsageError("It has no table of messages.")
        titles = {row["id"]: row.get("title") for row in database.rows("sessions")}
        for row in database.rows("messages", "session_id, id"):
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
