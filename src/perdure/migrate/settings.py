"""Models, MCP servers, the time zone and chat platforms, as tables of config.toml."""

import re
from dataclasses import dataclass, field
from typing import Any

from perdure.core.errors import UsageError
from perdure.core.providers import PROVIDERS, Api
from perdure.core.schedules import zone_named
from perdure.core.secrets import redact
from perdure.core.settings.gateway import PLATFORMS
from perdure.core.settings.mcp import REFERENCE, McpServer, holds_secret
from perdure.core.settings.model import ModelChoice
from perdure.migrate.files import listed, table
from perdure.migrate.import_plan import ImportPlan, Table

_OTHER_NAMES = {
    **dict.fromkeys(("kimi", "kimi-coding"), "moonshot"),
    **dict.fromkeys(("glm", "z-ai"), "zai"),
    "openai-api": "openai",
    "google": "gemini",
}
# Providers that the other agents know by name, and Perdure by address: that, and the variable with the key.
_ADDRESSES = {
    "xai": ("https://api.x.ai/v1", "XAI_API_KEY"),
    "nvidia": ("https://integrate.api.nvidia.com/v1", "NVIDIA_API_KEY"),
    "huggingface": ("https://router.huggingface.co/v1", "HF_TOKEN"),
    "alibaba": ("https://dashscope-intl.aliyuncs.com/compatible-mode/v1", "DASHSCOPE_API_KEY"),
    "minimax-cn": ("https://api.minimaxi.com/anthropic", "MINIMAX_CN_API_KEY"),
    "kimi-coding-cn": ("https://api.moonshot.cn/v1", "KIMI_CN_API_KEY"),
    "lmstudio": ("http://127.0.0.1:1234/v1", "LM_API_KEY"),
}
_SIGNED_IN = re.compile(r"openai-codex|.*copilot.*|.*-oauth|.*-cli|google-antigravity")
_PROTOCOLS: dict[str, Api] = {
    **dict.fromkeys(("chat_completions", "openai_chat", "openai-completions", "ollama"), "chat"),
    **dict.fromkeys(("codex_responses", "openai-responses"), "responses"),
    **dict.fromkeys(("anthropic_messages", "anthropic-messages"), "messages"),
    "google-generative-ai": "gemini",
}
_SECRET_FLAG = r"--[\w-]*(key|token|secret|password)"


def variable_name(*parts: str) -> str:
    return re.sub(r"[^A-Z0-9]+", "_", "_".join(parts).upper()).strip("_")


def provider_named(name: str) -> str | None:
    """Perdure's name for a hosted provider that it knows."""
    name = _OTHER_NAMES.get(name.lower(), name.lower())
    return name if name in PROVIDERS and PROVIDERS[name].base_url else None


@dataclass(frozen=True)
class SourceModel:
    """As the other agent names it."""

    provider: str
    name: str
    url: str = ""
    key: str = ""
    protocol: str = ""
    window: int = 0
    more: Table = field(default_factory=dict)  # further settings, under Perdure's names


def add_model(found: ImportPlan, main: bool, model: SourceModel) -> None:
    if reason := _why_not(model):
        found.skip(f"model {model.name}", reason)
        return
    usual_url, variable = _ADDRESSES.get(model.provider, ("", ""))
    url = model.url or usual_url
    key = model.key or found.keys.get(variable, "")
    at_this_address = (name for name, each in PROVIDERS.items() if url and _root(each.base_url) == _root(url))
    known = provider_named(model.provider) or next(at_this_address, None)
    choice: Table = {"provider": known, "name": model.name}
    if not known or (url and _root(url) != _root(PROVIDERS[known].base_url)):
        api = _PROTOCOLS.get(model.protocol) or _protocol_at(url) or (PROVIDERS[known].api if known else "chat")
        # The SDKs of these two add the version themselves.
        choice |= {"provider": "custom", "base_url": _root(url) if api in ("messages", "gemini") else url}
        choice["api"] = None if api == "chat" else api
        key = key or next(filter(None, map(found.keys.get, PROVIDERS[known].keys if known else ())), "")
        known = None
    elif known == "openai" and _PROTOCOLS.get(model.protocol) == "chat":
        choice["api"] = "chat"
    if key and known and PROVIDERS[known].keys:
        found.keys[PROVIDERS[known].keys[0]] = key
    elif key and main:
        found.model_key = key
    elif key:
        choice["key_env"] = variable_name("fallback", str(len(found.fallbacks) + 1), "api_key")
        found.keys[choice["key_env"]] = key
    choice = {
        setting: value for setting, value in (choice | {"context_window": model.window} | model.more).items() if value
    }
    ModelChoice(**choice)
    if main:
        found.model.update(choice)
    else:
        found.fallbacks.append(choice)


def _why_not(model: SourceModel) -> str:
    if _SIGNED_IN.fullmatch(model.provider):
        return f"{model.provider} works through a subscription's sign-in, which cannot be moved. Use an API key."
    if model.protocol and model.protocol not in _PROTOCOLS:
        return f"It speaks {model.protocol}, and Perdure does not. Run `perdure setup`."
    if not (model.url or provider_named(model.provider) or model.provider in _ADDRESSES):
        return f"Perdure has no address for {model.provider!r}. Run `perdure setup`."
    return ""


def _root(url: str) -> str:
    return re.sub(r"/v1(?:beta)?$", "", url.rstrip("/"))


def _protocol_at(url: str) -> Api | None:
    if _root(url).endswith(("/anthropic", "//api.kimi.com/coding")):
        return "messages"
    return "chat" if _root(url).endswith("/openai") else None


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
    server["approve"] = "unless-safe"  # as for any server that is newly added
    McpServer(**server)
    found.settings["mcp", name] = server
    found.keys |= keys
    handled = "command cwd enabled timeout connect_timeout url args env headers tools transport type auth"
    found.skip_rest(f"MCP server {name}", given, handled)
    found.skip_rest(f"MCP server {name}, tools", table(given, "tools"), "include exclude")


def add_time_zone(found: ImportPlan, given: object) -> str:
    """Returns the zone's IANA name. One that is unknown is left behind, since no job could be added with it."""
    name = str(given or "").strip()
    if not name:
        return ""
    try:
        zone = zone_named(name).key
    except UsageError as error:
        found.skip("the time zone", str(error))
        return ""
    found.settings["jobs", "timezone"] = zone
    return zone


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
