"""Completes a resolved model with what its server says. A server that says nothing changes nothing."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import httpx2
from cachetools import TTLCache

from perdure.core import catalogue
from perdure.core.providers import PROVIDERS
from perdure.core.settings.model import ModelChoice
from perdure.llm import listing
from perdure.llm.connections import Endpoint
from perdure.llm.errors import ModelError
from perdure.llm.listing import Listed

log = logging.getLogger(__name__)
T = TypeVar("T")
Choice = TypeVar("Choice", bound=ModelChoice)
_LIST_SECONDS = 5
_LOAD_SECONDS = 300
_LIST_KEPT_SECONDS = 600
_BRIEFLY_KEPT_SECONDS = 20  # a failure, and Ollama's window, which changes when it is restarted


class Lookup:
    """Asks servers about their models, and keeps the answers for a while."""

    def __init__(self) -> None:
        self._lists: TTLCache[object, asyncio.Task[Any]] = TTLCache(64, _LIST_KEPT_SECONDS)
        self._brief: TTLCache[object, asyncio.Task[Any]] = TTLCache(64, _BRIEFLY_KEPT_SECONDS)

    async def models(self, model: ModelChoice, endpoint: Endpoint) -> dict[str, Listed]:
        key = (model.protocol, endpoint.base_url, endpoint.key)
        task = self._lists.get(key) or self._brief.get(key)
        if not task:
            task = _start(lambda: listing.list_models(model, endpoint), _LIST_SECONDS)
            self._brief[key] = task
        found: dict[str, Listed] | None = await asyncio.shield(task)
        if found is not None and key not in self._lists:
            self._lists[key] = task
        return found or {}

    async def describe(self, model: Choice, endpoint: Endpoint, load: bool) -> Choice:
        """The model with its server's window and price. With `load`, Ollama loads it if nothing else shows those."""
        served = await self.models(model, endpoint)
        model = _with_served_default(model, served)
        listed = served.get(model.name) or served.get(f"{model.name}:latest") or Listed()
        window = listed.context_window
        if model.provider == "ollama" or listed.on_ollama:
            window = await self._ollama_window(model.name, endpoint, load) or window
        if window:
            # The setting can narrow the window, which lowers the bill, but cannot widen it.
            if "context_window" not in model.looked_up:
                window = min(window, model.context_window)
            model = model.model_copy(update={"context_window": window})
        if listed.price:
            looked_up = tuple(sorted({*model.looked_up, "price"}))
            model = model.model_copy(update={"price": listed.price, "looked_up": looked_up})
        return model

    async def _ollama_window(self, name: str, endpoint: Endpoint, load: bool) -> int:
        key = (endpoint.base_url, name, load)
        task = self._brief.get(key)
        if not task:
            seconds = _LOAD_SECONDS if load else _LIST_SECONDS
            task = _start(lambda: listing.ollama_window(name, endpoint, load), seconds)
            self._brief[key] = task
        return int(await asyncio.shield(task) or 0)


def _start(ask: Callable[[], Awaitable[T]], seconds: float) -> "asyncio.Task[T | None]":
    """One request, which all who need its answer share. It gives None if it fails."""

    async def attempt() -> T | None:
        try:
            async with asyncio.timeout(seconds):
                return await ask()
        except (httpx2.HTTPError, httpx2.InvalidURL, ModelError, OSError, AttributeError) as error:
            log.debug("A server did not describe its models: %r", error)
            return None

    return asyncio.create_task(attempt())


def _with_served_default(model: Choice, served: dict[str, Listed]) -> Choice:
    """If the user named no model, and the server no longer lists the default, the next one that it does list."""
    if "name" not in model.looked_up or model.name in served:
        return model
    spelled = {name.lower(): name for name in served}
    defaults = (spelled.get(name.lower()) for name in PROVIDERS[model.provider].models)
    name = next(filter(None, defaults), model.name)
    entry = catalogue.find(model.provider, model.base_url, name)
    if entry and entry.context_window and "context_window" in model.looked_up:
        model = model.model_copy(update={"context_window": entry.context_window})
    return model.model_copy(update={"name": name})
