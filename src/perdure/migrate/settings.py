"""Models, MCP servers and chat platforms, as tables of config.toml."""

import re
from typing import Any

from perdure.core.providers import PROVIDERS
from perdure.core.secrets import redact
from perdure.core.settings.gateway import PLATFORMS
from perdure.core.settings.mcp import REFERENCE, McpServer, holds_secret
from perdure.core.settings.model import ModelChoice
from perdure.migrate.files import listed, table
from perdure.migrate.import_plan import ImportPlan, Table

_OTHER_NAMES = {"kimi": "moonshot", "kimi-coding": "moonshot", "glm": "zai", "z-ai": "zai", "openai-api": "openai"}
_SECRET_FLAG = r"--[\w-]*(key|token|secret|password)"


def variable_name(*parts: str) -> str:
    return re.sub(r"[^A-Z0-9]+", "_", "_".join(parts).upper()).strip("_")


def provider_named(name: str) -> str | None:
    """Perdure's name for a hosted provider that it knows."""
    name = _OTHER_NAMES.get(name.lower(), name.lower())
    return name if name in PROVIDERS and PROVIDERS[name].base_url else None


def add_model(found: ImportPlan, main: bool, provider: str, name: str, url: str, key: str, window: Any = 0) -> None:
    known = provider_named(provider) or next((n for n, p in PROVIDERS.items() if url and p.base_url == url), None)
    if not known and not url:
        reason = f"Perdure has no address for {provider!r}. Run `perdure setup`."
        found.skip(f"model {name}", reason)
        return
    if known and url and url.rstrip("/") != PROVIDERS[known].base_url:
        key = key or next(filter(None, map(found.keys.get, PROVIDERS[known].keys)), "")
        known = None
    choice: Table = {"provider": known or "custom", "name": name, "base_url": "" if known else url}
    choice["context_window"] = int(window or 0)
    if key and known and PROVIDERS[known].keys:
        found.keys[PROVIDERS[known].keys[0]] = key
    elif key and main:
        found.model_key = key
    elif key:
        choice["key_env"] = variable_name("fallback", str(len(found.fallbacks) + 1), "api_key")
        found.keys[choice["key_env"]] = key
    choice = {setting: value for setting, value in choice.items() if value}
    ModelChoice(**choice)
    if main:
        found.model.update(choice)
    else:
        found.fallbacks.append(choice)


def add_mcp_server(found: ImportPlan, name: str, given: Table, variables: dict[str, str]) -> None:
    """Secrets that were written out become references to .env."""
    keys: dict[str, str] = {}

    def safe(label: str, value: Any, secret: bool = False) -> str:
        text = str(value).lower() if isinstance(value, bool) else str(value)
        keys.update({each: variables[each] for each in REFERENCE.findall(text) if each in variables})
        if REFERENCE.search(text) or not (secret or holds_secret(label, text) or redact(text) != text):
            return text
        variable = variable_name("mcp", name, label, "secret")
        keys[variable] = text
        return f"${{{variable}}}"

    server = {
        k: given[k] for k in ("command", "cwd", "enabled", "timeout", "connect_timeout") if given.get(k) is not None
    }
    if url := given.get("url"):
        server["url"] = safe("url", url, bool(re.search(r"[?&][\w-]*(key|token|secret)=", url, re.I)))
        if "sse" in (given.get("transport"), given.get("type")):
            server["transport"] = "sse"
    if given.get("auth") == "oauth":
        found.skip(f"the sign-in of MCP server {name}", f"Sign in again with `perdure mcp login {name}`.")
    arguments = [str(each) for each in listed(given.get("args"))]
    server["args"] = [
        safe(f"arg{n}", each, bool(re.fullmatch(_SECRET_FLAG, before) or re.match(f"{_SECRET_FLAG}=", each)))
        for n, (before, each) in enumerate(zip(["", *arguments], arguments, strict=False))
    ]
    for part in ("env", "headers"):
        server[part] = {key: safe(key, value) for key, value in table(given, part).items() if value is not None}
    server |= {part: listed(table(given, "tools").get(part)) for part in ("include", "exclude")}
    server = {key: value for key, value in server.items() if value not in ([], {})}
    McpServer(**server)
    found.settings["mcp", name] = server
    found.keys |= keys
    handled = "command cwd enabled timeout connect_timeout url args env headers tools transport type auth"
    found.skip_rest(f"MCP server {name}", given, handled)


def add_platform(found: ImportPlan, platform: str, allow: list[Any], **settings: Any) -> None:
    accounts = [re.sub(rf"^({platform}|tg|user):", "", str(each).strip()) for each in allow]
    for each in accounts:
        if each == "*" or (platform in ("telegram", "discord") and each and not each.isdigit()):
            found.skip(f"{platform} allowlist entry {each}", "Perdure lets people in one by one, by id or by pairing.")
            accounts = [other for other in accounts if other != each]
    given = {name: value for name, value in settings.items() if value not in (None, "")}
    given["allow"] = list(dict.fromkeys(filter(None, accounts)))
    kind = PLATFORMS[platform]
    kind(**given)
    if missing := [name for name in kind.needs if name not in given]:
        given["enabled"] = False
        found.skip(f"gateway.{platform}", f"It arrives switched off. Set {', '.join(missing)}, then enabled = true.")
    found.settings["gateway", platform] = given
