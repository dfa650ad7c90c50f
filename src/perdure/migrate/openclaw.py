"""Reads an OpenClaw home."""

import json
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from perdure.core.errors import UsageError
from perdure.core.providers import PROVIDERS
from perdure.core.text import read_blocks
from perdure.migrate import files
from perdure.migrate.files import document, listed, table, text_of
from perdure.migrate.import_plan import ImportPlan, PlannedJob, Table
from perdure.migrate.openclaw_config import Config
from perdure.migrate.settings import add_mcp_server, add_model, add_platform, provider_named
from perdure.schemas.jobs import JobOptions
from perdure.schemas.memory import FactKind

HOMES = ("~/.openclaw", "~/.clawdbot", "~/.moltbot")
_TOKENS = {
    "telegram": {"botToken": "TELEGRAM_BOT_TOKEN"},
    "discord": {"token": "DISCORD_BOT_TOKEN"},
    "slack": {"botToken": "SLACK_BOT_TOKEN", "appToken": "SLACK_APP_TOKEN"},
    "whatsapp": {},
    "signal": {},
}
_MOST_TRANSCRIPT_BYTES = 500_000_000


def read(path: Path) -> ImportPlan:
    named = [file for name in ("openclaw", "clawdbot", "moltbot") if (file := path / f"{name}.json").exists()]
    if not named and not (path / "workspace").is_dir():
        raise UsageError(f"{path} is not an OpenClaw home: it has no openclaw.json and no workspace.")
    found = ImportPlan("openclaw", path)
    config = Config(found, named[0] if named else path / "openclaw.json", files.variables(found))
    files.add_keys(found, config.variables)
    for part in (_workspace, _model_keys, _models, _channels, _mcp_servers, _allowlist, _jobs):
        with found.reading(part.__name__.strip("_").replace("_", " ")):
            part(found, config)
    found.skip_rest("openclaw.json", config.values, "agents models channels mcp env secrets skills meta wizard $schema")
    for database in sorted({*path.glob("agents/*/*/*.sqlite"), *path.glob("*/*.sqlite"), *path.glob("*.sqlite")}):
        found.skip(
            database, "Perdure cannot read OpenClaw's SQLite files, so jobs, history and keys in it stay behind."
        )
    found.history = partial(_history, found)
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
    found.skip_rest("agents.defaults", defaults, "workspace model userTimezone")
    if zone := defaults.get("userTimezone"):
        found.settings["jobs", "timezone"] = str(zone)
    if not (workspace := config.path(defaults.get("workspace") or "workspace")).is_dir():
        found.skip(workspace, "The workspace does not exist, so no persona or memory was found.")
    for name in ("SOUL.md", "IDENTITY.md"):
        with found.reading(workspace / name):
            found.persona = "\n\n".join(filter(None, [found.persona.strip(), text_of(workspace / name)]))
    for name in ("AGENTS.md", "TOOLS.md", "HEARTBEAT.md"):
        if (workspace / name).exists():
            found.skip(workspace / name, "It tells of OpenClaw's own tools and files. Copy what you want into SOUL.md.")
    _memory_file(found, workspace / "USER.md", "user")
    _memory_file(found, workspace / "MEMORY.md", "fact")
    for file in sorted(workspace.glob("memory/**/*.md")):
        _memory_file(found, file, "note")
    extra = map(config.path, listed(table(config.values, "skills", "load").get("extraDirs")))
    for root in (
        workspace / "skills",
        found.path / "skills",
        *found.path.glob("agents/*/agent/workshop-skills"),
        *extra,
    ):
        files.add_skills(found, root)
    found.skip_rest("skills", table(config.values, "skills"), "load")


def _memory_file(found: ImportPlan, file: Path, kind: FactKind) -> None:
    """The entries of a daily note carry its day."""
    with found.reading(file):
        entries = list(files.markdown_entries(text_of(file)))
        if day := re.match(r"\d{4}-\d\d-\d\d", file.name):
            dated = [f"{day[0]}: {entry}" for entry in entries]
            files.add_facts(found, file, dated, kind, f"{day[0]}T12:00:00Z")
        else:
            files.add_facts(found, file, entries, kind)


def _model_keys(found: ImportPlan, config: Config) -> None:
    for file in sorted([*found.path.glob("agents/*/agent/auth-profiles.json"), *found.path.glob("auth-profiles.json")]):
        for name, profile in table(document(file), "profiles").items():
            provider = provider_named(profile.get("provider", ""))
            if profile.get("type") != "api_key" or not provider or not PROVIDERS[provider].keys:
                found.skip(f"sign-in {name}", "Only API keys of providers that Perdure knows can be moved.")
            elif key := config.text(profile.get("key") or profile.get("keyRef"), f"the key {name}"):
                found.keys.setdefault(PROVIDERS[provider].keys[0], key)


def _models(found: ImportPlan, config: Config) -> None:
    given = table(config.values, "agents", "defaults").get("model") or {}
    if isinstance(given, str):
        given = {"primary": given}
    names = [given.get("primary"), *listed(given.get("fallbacks"))]
    for place, full in enumerate(names):
        provider, _, name = config.text(full, "the model").partition("/")
        about = table(config.values, "models", "providers", provider)
        if not about.get("api", "openai").startswith(("openai", "ollama")):
            found.skip(f"model {full}", f"It speaks {about['api']}. Choose it with `perdure setup --api`.")
        elif provider:
            url = config.text(about.get("baseUrl"), f"the address of {provider}")
            if url and about.get("api") == "ollama":
                url = f"{url.rstrip('/').removesuffix('/v1')}/v1"
            key = config.text(about.get("apiKey"), f"the key for {provider}")
            window = next((each.get("contextWindow") for each in listed(about.get("models")) if each["id"] == name), 0)
            add_model(found, not place, provider, name, url, key, window)


def _channels(found: ImportPlan, config: Config) -> None:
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


def _allowlist(found: ImportPlan, _: Config) -> None:
    """An entry there names a program, whatever its arguments."""
    for agent in table(document(found.path / "exec-approvals.json"), "agents").values():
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


def _jobs(found: ImportPlan, config: Config) -> None:
    for job in listed(table(document(found.path / "cron/jobs.json")).get("jobs")):
        name = job.get("name") or job.get("id")
        with found.reading(f"job {name}"):
            schedule = job["schedule"]
            payload = job["payload"]
            delivery = table(job, "delivery")
            if not (prompt := payload.get("message") or payload.get("text")):
                found.skip(f"job {name}", "It has no message, and Perdure's jobs are prompts.")
                continue
            announced = delivery.get("mode", "none") != "none"
            channel = delivery.get("channel")
            chat = re.fullmatch(r"(?:channel:|telegram:)?([\w+-]+)", str(delivery.get("to") or ""))
            deliver = ""
            if announced and chat and channel in _TOKENS:
                deliver = f"{channel}:{chat[1]}"
            elif announced:
                found.skip(f"where job {name} delivers", "Name a chat with `perdure cron edit`.")
            zone = schedule.get("tz") or found.settings.get(("jobs", "timezone"), "")
            key = f"openclaw:{job.get('id') or name}"
            options = JobOptions(timezone=zone, deliver=deliver)
            found.jobs.append(PlannedJob(key, name or "", _when(schedule), prompt, options))


def _when(schedule: Table) -> str:
    if schedule["kind"] == "every":
        return f"every {int(schedule['everyMs']) // 1000}s"
    if schedule["kind"] != "at":
        return str(schedule["expr"])
    if "atMs" in schedule:
        return datetime.fromtimestamp(schedule["atMs"] / 1000, UTC).isoformat()
    moment = datetime.fromisoformat(schedule["at"])
    return moment.replace(tzinfo=moment.tzinfo or UTC).isoformat()


def _history(found: ImportPlan) -> Iterator[Table]:
    """Transcripts that /new or /reset set aside are history too."""
    folders = ("agents/*/sessions", "sessions")
    patterns = [f"{folder}/*.jsonl{suffix}" for folder in folders for suffix in ("", ".reset.*")]
    for file in sorted(file for pattern in patterns for file in found.path.glob(pattern)):
        with found.reading(file):
            blocks = read_blocks(file, _MOST_TRANSCRIPT_BYTES)
            for number, line in enumerate((each for text in blocks for each in text.removesuffix("\n").split("\n")), 1):
                with found.reading(f"{file}, line {number}"):
                    if line.strip() and (entry := json.loads(line)).get("type") == "message":
                        yield _message(file.name.partition(".")[0], str(entry.get("id") or number), entry)


def _message(session: str, name: str, entry: Table) -> Table:
    message = entry["message"]
    calls = []
    if isinstance(message.get("content"), list):
        calls = [part for part in message["content"] if part.get("type") == "toolCall"]
    return {
        "session": session,
        "id": name,
        "role": {"toolResult": "tool"}.get(message["role"], message["role"]),
        "content": message.get("content"),
        "time": entry.get("timestamp"),
        "name": message.get("toolName"),
        "tool_calls": calls,
        "tool_call_id": message.get("toolCallId"),
    }
