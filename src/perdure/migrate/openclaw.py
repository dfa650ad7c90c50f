"""Reads an OpenClaw home."""

import re
from functools import partial
from pathlib import Path

from perdure.core.errors import UsageError
from perdure.core.providers import PROVIDERS
from perdure.migrate import files, openclaw_history, openclaw_jobs
from perdure.migrate.files import document, listed, table, text_of
from perdure.migrate.import_plan import ImportPlan, Table
from perdure.migrate.openclaw_config import Config
from perdure.migrate.openclaw_state import State
from perdure.migrate.settings import (
    SourceModel,
    add_mcp_server,
    add_model,
    add_platform,
    add_time_zone,
    provider_named,
    variable_name,
)
from perdure.schemas.memory import FactKind

HOMES = ("~/.openclaw", "~/.clawdbot", "~/.moltbot")
_TOKENS = {
    "telegram": {"botToken": "TELEGRAM_BOT_TOKEN"},
    "discord": {"token": "DISCORD_BOT_TOKEN"},
    "slack": {"botToken": "SLACK_BOT_TOKEN", "appToken": "SLACK_APP_TOKEN"},
    "whatsapp": {},
    "signal": {},
}
_INSTRUCTIONS = ("AGENTS.md", "TOOLS.md")
_WRITTEN_FOR_OPENCLAW = (
    "These instructions were written for OpenClaw. Its SOUL.md, USER.md, MEMORY.md and memory/ are now your persona "
    "and your memory, so use the memory tool and do not look for those files."
)
_BLANK_FIELD = re.compile(r"\A(?:[^\n*]{1,100}: )?\*\*[^\n*]{1,100}:\*\*(?: [_*]\(optional\)[_*])?\Z")  # of a template
_IN_THE_HOME = "*claw*.json* moltbot.json* .env agents credentials cron sessions skills state workspace *.sqlite*"


def read(path: Path) -> ImportPlan:
    named = [file for name in ("openclaw", "clawdbot", "moltbot") if (file := path / f"{name}.json").exists()]
    if not named and not (path / "workspace").is_dir():
        raise UsageError(f"{path} is not an OpenClaw home: it has no openclaw.json and no workspace.")
    found = ImportPlan("openclaw", path)
    state = State.read(found)
    config = Config(found, named[0] if named else path / "openclaw.json", files.variables(found), state.secrets)
    files.add_keys(found, state.secrets | config.variables)
    parts = {
        "the workspace": partial(_workspace, found, config),
        "the models' keys": partial(_model_keys, found, config, state),
        "models": partial(_models, found, config),
        "channels": partial(_channels, found, config, state),
        "MCP servers": partial(_mcp_servers, found, config),
        "allowed commands": partial(_allowlist, found, state),
        "jobs": partial(openclaw_jobs.read, found, state),
    }
    for name, read_part in parts.items():
        with found.reading(name):
            read_part()
    found.skip_rest("openclaw.json", config.values, "agents models channels mcp env secrets skills meta wizard $schema")
    found.skip_other_files(path, f"{_IN_THE_HOME} exec-approvals.json auth-profiles.json", "These were not read.")
    found.history = partial(openclaw_history.messages, found)
    return found


def _workspace(found: ImportPlan, config: Config) -> None:
    agents = table(config.values, "agents")
    entries = table(agents, "entries") or {each["id"]: each for each in listed(agents.get("list"))}
    main = next((name for name, each in entries.items() if each.get("default")), next(iter(entries), "main"))
    for name in sorted(entries.keys() - {main}):
        found.skip(f"agent {name}", f"Only the persona and memory of {main} are brought. History comes from all.")
    defaults = table(agents, "defaults")
    defaults |= {key: value for key, value in table(entries, main).items() if key in ("workspace", "model")}
    config.values["agents"] = agents | {"defaults": defaults}
    found.skip_rest("agents.defaults", defaults, "workspace model userTimezone heartbeat")
    found.skip_rest(f"agent {main}", table(entries, main), "id default workspace model")
    if table(defaults, "sandbox").get("mode", "off") != "off":
        found.skip_limit("agents.defaults.sandbox", "Add one under [backends], and name it in agent.backend.")
    if table(config.values, "tools").keys() & {"allow", "deny", "profile"}:
        found.skip_limit("the tools that openclaw.json allows or denies", "Switch tools off in tools.disabled.")
    add_time_zone(found, defaults.get("userTimezone"))
    if not (workspace := config.path(defaults.get("workspace") or "workspace")).is_dir():
        found.skip(workspace, "The workspace does not exist, so no persona or memory was found.")
    for name in ("SOUL.md", "IDENTITY.md"):
        with found.reading(workspace / name):
            found.persona = "\n\n".join(filter(None, [found.persona.strip(), text_of(workspace / name)]))
    with found.reading(workspace / "AGENTS.md"):
        if texts := [text for name in _INSTRUCTIONS if (text := text_of(workspace / name).strip())]:
            found.files["AGENTS.md"] = "\n\n".join([_WRITTEN_FOR_OPENCLAW, *texts]).encode() + b"\n"
    with found.reading(workspace / "HEARTBEAT.md"):
        openclaw_jobs.add_heartbeat(found, text_of(workspace / "HEARTBEAT.md"), table(defaults, "heartbeat"))
    handled = (
        "SOUL.md IDENTITY.md AGENTS.md TOOLS.md HEARTBEAT.md USER.md MEMORY.md memory skills .git .agents .openclaw"
    )
    found.skip_other_files(workspace, handled, "Your own files stay where they are.")
    _memory_file(found, workspace / "USER.md", "user")
    _memory_file(found, workspace / "MEMORY.md", "fact")
    for file in sorted(workspace.glob("memory/**/*.md")):
        _memory_file(found, file, "note")
    roots = [workspace / "skills", workspace / ".agents/skills", found.path / "skills"]
    for root in (*roots, *sorted(found.path.glob("agents/*/agent/workshop-skills"))):
        files.add_skills(found, root)
    for folder in listed(table(config.values, "skills", "load").get("extraDirs")):
        files.add_outside_skills(found, config.path(folder))
    settings = table(config.values, "skills", "entries")
    files.switch_off_skills(found, [name for name in settings if table(settings, name).get("enabled") is False])
    for name in settings:
        found.skip_rest(f"the settings of skill {name}", table(settings, name), "enabled")
    found.skip_rest("skills", table(config.values, "skills"), "load entries")


def _memory_file(found: ImportPlan, file: Path, kind: FactKind) -> None:
    """The entries of a daily note carry its day."""
    with found.reading(file):
        entries = [each for each in files.markdown_entries(text_of(file)) if not _BLANK_FIELD.search(each)]
        if day := re.match(r"\d{4}-\d\d-\d\d", file.name):
            dated = [f"{day[0]}: {entry}" for entry in entries]
            files.add_facts(found, file, dated, kind, f"{day[0]}T12:00:00Z")
        else:
            files.add_facts(found, file, entries, kind)


def _model_keys(found: ImportPlan, config: Config, state: State) -> None:
    older = sorted([*found.path.glob("agents/*/agent/auth-profiles.json"), *found.path.glob("auth-profiles.json")])
    for store in (*state.key_stores, *map(document, older)):
        for name, profile in table(store, "profiles").items():
            provider = provider_named(profile.get("provider", ""))
            if profile.get("type") != "api_key":
                found.skip(f"sign-in {name}", "Sign-ins cannot be moved. Use an API key.")
            elif key := config.text(profile.get("key") or profile.get("keyRef"), f"the key {name}"):
                usual = PROVIDERS[provider].keys if provider else ()
                variable = usual[0] if usual else variable_name(profile.get("provider", name), "api_key")
                if found.keys.setdefault(variable, key) != key:
                    found.skip(f"the key {name}", f"{variable} is another key of the same provider.")


def _models(found: ImportPlan, config: Config) -> None:
    given = table(config.values, "agents", "defaults").get("model") or {}
    if isinstance(given, str):
        given = {"primary": given}
    providers = table(config.values, "models", "providers")
    used = set()
    for place, full in enumerate([given.get("primary"), *listed(given.get("fallbacks"))]):
        provider, _, name = config.text(full, "the model").partition("/")
        if provider:
            used.add(provider)
            add_model(found, not place, _model(found, config, provider, name, table(providers, provider)))
    for provider in sorted(providers.keys() - used):
        found.skip_provider(provider)


def _model(found: ImportPlan, config: Config, provider: str, name: str, about: Table) -> SourceModel:
    listing: Table = next((each for each in listed(about.get("models")) if each["id"] == name), {})
    protocol = listing.get("api") or about.get("api", "")
    url = config.text(about.get("baseUrl"), f"the address of {provider}")
    if url and protocol == "ollama":
        url = f"{url.rstrip('/').removesuffix('/v1')}/v1"
    key = config.text(about.get("apiKey"), f"the key for {provider}")
    if not key and not provider_named(provider):
        key = found.keys.get(variable_name(provider, "api_key"), "")
    found.skip_rest(f"provider {provider}", about, "api baseUrl apiKey models")
    return SourceModel(provider, name, url, key, protocol, int(listing.get("contextWindow") or 0))


def _channels(found: ImportPlan, config: Config, state: State) -> None:
    for platform, given in table(config.values, "channels").items():
        if platform not in _TOKENS:
            found.skip(f"channel {platform}", "It has to be set up afresh, if Perdure has it.")
            continue
        with found.reading(f"channel {platform}"):
            channel = given | table(given, "accounts", "default")
            for name, variable in _TOKENS[platform].items():
                if token := config.text(channel.get(name), f"channels.{platform}.{name}"):
                    found.keys[variable] = token
            allow = [*listed(channel.get("allowFrom")), *listed(table(channel, "dm").get("allowFrom"))]
            allow += state.paired.get(platform, [])
            for paired in found.path.glob(f"credentials/{platform}*-allowFrom.json"):
                if paired.name in (f"{platform}-allowFrom.json", f"{platform}-default-allowFrom.json"):
                    allow += listed(document(paired).get("allowFrom"))
            allow = [config.text(each, f"channels.{platform}.allowFrom") for each in allow]
            number = channel.get("account") if platform == "signal" else None
            add_platform(found, platform, allow, enabled=channel.get("enabled"), number=number)
            handled = f"enabled allowFrom account accounts dm {' '.join(_TOKENS[platform])}"
            found.skip_rest(f"channels.{platform}", channel, handled)
            found.skip_rest(f"channels.{platform}.accounts", table(given, "accounts"), "default")


def _mcp_servers(found: ImportPlan, config: Config) -> None:
    for name, server in table(config.values, "mcp", "servers").items():
        with found.reading(what := f"MCP server {name}"):
            for part in ("env", "headers"):
                given = table(server, part).items()
                server[part] = {k: config.text(v, what) if isinstance(v, dict) else v for k, v in given}
            add_mcp_server(found, name, server, config.variables)


def _allowlist(found: ImportPlan, state: State) -> None:
    """An entry there names a program, whatever its arguments."""
    for agent in table(state.exec_approvals or document(found.path / "exec-approvals.json"), "agents").values():
        for entry in listed(agent.get("allowlist")):
            if isinstance(entry, str):
                entry = {"pattern": entry}
            if entry.get("argPattern"):
                found.skip(f"allowed command {entry['pattern']}", "It limits the arguments with a regular expression.")
                continue
            programs = [entry["pattern"]]
            if on_path := re.fullmatch(r"(?:/usr(?:/local)?|/opt/homebrew)?/bin/([\w.+-]+)", entry["pattern"]):
                programs.append(on_path[1])
            for program in programs:
                found.allowed += [program, f"{program} *"]
