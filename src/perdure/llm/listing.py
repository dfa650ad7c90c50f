"""What a server says of its models: their names, context windows and prices."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import httpx2
from pydantic import AliasChoices, AliasPath, BaseModel, Field, ValidationError

from perdure.core.providers import PROVIDERS
from perdure.core.settings.model import ModelChoice, Price
from perdure.llm.connections import Endpoint

MAX_LIST_BYTES = 20_000_000
_SMALLEST_WINDOW = 256
_PRICE_NAMES = {
    "input": "prompt",
    "output": "completion",
    "cache_read": "input_cache_read",
    "cache_write": "input_cache_write",
}
_WINDOW_NAMES = AliasChoices(
    "context_length",  # OpenRouter, Nous, Moonshot, Together
    "max_model_len",  # vLLM
    "context_window",  # Groq
    "max_context_length",  # Mistral
    "max_input_tokens",  # Anthropic
    "inputTokenLimit",  # Gemini
    AliasPath("meta", "n_ctx"),  # llama.cpp
)


class _Entry(BaseModel):
    name: str = Field(validation_alias=AliasChoices("id", "name"))
    window: int | None = Field(None, validation_alias=_WINDOW_NAMES, lt=2**31)
    pricing: Any = None
    owned_by: Any = None


@dataclass(frozen=True)
class Listed:
    """What a server's list says of one model."""

    context_window: int = 0
    price: Price | None = None
    on_ollama: bool = False


def root_of(base_url: str) -> str:
    """The address without the version that some SDKs want in it, and others add."""
    return re.sub(r"/v1(beta)?$", "", base_url.rstrip("/"))


def older_key_header(endpoint: Endpoint) -> dict[str, str]:
    """Anthropic takes a bearer token. Other servers of Messages may know only the header that it once used."""
    if endpoint.base_url == PROVIDERS["anthropic"].base_url:
        return {}
    return {"x-api-key": endpoint.key}


async def list_models(model: ModelChoice, endpoint: Endpoint) -> dict[str, Listed]:
    """A server's models by name. Empty if it has no list."""
    url = f"{endpoint.base_url.rstrip('/')}/models"
    headers = {"authorization": f"Bearer {endpoint.key}"}
    if model.protocol == "messages":
        url = f"{root_of(endpoint.base_url)}/v1/models?limit=1000"
        headers |= {"anthropic-version": "2026-10-21"} | older_key_header(endpoint)
    elif model.protocol == "gemini":
        url = f"{root_of(endpoint.base_url)}/v1beta/models?pageSize=1000"
        headers = {"x-goog-api-key": endpoint.key}
    entries = await _json(endpoint, "GET", url, headers=headers)
    if isinstance(entries, dict):
        entries = entries.get("data") or entries.get("models")
    if not isinstance(entries, list):
        return {}
    listed = {}
    for given in entries:
        with suppress(ValidationError):
            entry = _Entry.model_validate(given)
            window = entry.window or 0
            if window < _SMALLEST_WINDOW:
                window = 0
            on_ollama = entry.owned_by == "library"
            listed[entry.name.removeprefix("models/")] = Listed(window, _price(entry.pricing), on_ollama)
    return listed


def _price(pricing: Any) -> Price | None:
    """OpenRouter's form, in dollars a token. It gives -1 where the price varies."""
    try:
        rates = {ours: float(pricing[its]) * 1_000_000 for ours, its in _PRICE_NAMES.items() if its in pricing}
        return Price(**rates)
    except (TypeError, ValueError, OverflowError):
        return None


async def ollama_window(name: str, endpoint: Endpoint, load: bool) -> int:
    """The window that Ollama gives a model, or 0. It depends on the server's memory, and shows only once loaded."""
    root = root_of(endpoint.base_url)
    headers = {"authorization": f"Bearer {endpoint.key}"}
    if window := _loaded_window(name, await _json(endpoint, "GET", f"{root}/api/ps", headers=headers)):
        return window
    shown = await _json(endpoint, "POST", f"{root}/api/show", headers=headers, json={"model": name})
    if not isinstance(shown, dict):
        return 0
    facts = shown.get("model_info") or {}
    lengths = [value for key, value in facts.items() if key.endswith(".context_length")]
    trained = next((value for value in lengths if isinstance(value, int)), 0)
    if shown.get("remote_host"):
        return trained
    if fixed := re.search(r"^num_ctx\s+(\d{1,9})", str(shown.get("parameters")), re.M):
        chosen = int(fixed[1])
        return min(chosen, trained or chosen)
    if not load:
        return 0
    await _json(endpoint, "POST", f"{root}/api/generate", headers=headers, json={"model": name, "stream": False})
    return _loaded_window(name, await _json(endpoint, "GET", f"{root}/api/ps", headers=headers))


def _loaded_window(name: str, running: Any) -> int:
    with suppress(ValidationError, TypeError, KeyError):
        for entry in map(_Entry.model_validate, running["models"]):
            if entry.name.lower() in (name.lower(), f"{name.lower()}:latest"):
                return entry.window or 0
    return 0


async def _json(endpoint: Endpoint, method: str, url: str, **options: Any) -> Any:
    """None unless the answer is JSON. Raises httpx2.HTTPError if it may be worth asking again."""
    async with endpoint.http.stream(method, url, **options) as response:
        if response.status_code in (429, 500, 502, 503, 504):
            raise httpx2.HTTPError(f"HTTP {response.status_code}")
        if not response.is_success:
            return None
        body = bytearray()
        async for data in response.aiter_bytes():
            body += data
            if len(body) > MAX_LIST_BYTES:
                return None
    try:
        return json.loads(body)
    except (ValueError, RecursionError):
        return None
