"""Prices and context windows from genai-prices. It reads the list that it ships with, and contacts nobody."""

from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING

from perdure.core.providers import PROVIDERS
from perdure.core.usage import Usage

if TYPE_CHECKING:
    from genai_prices import types


@dataclass(frozen=True)
class Entry:
    provider: "types.Provider"
    model: "types.ModelInfo"
    exact: bool  # False if it is the maker's entry for a model of this name on an unknown server

    @property
    def context_window(self) -> int:
        return self.model.context_window or 0

    def cost(self, usage: Usage) -> float | None:
        """In dollars, at this hour's rate and the tier that the prompt's size falls in."""
        from genai_prices import Usage as Counts

        counts = Counts(
            input_tokens=usage.prompt_tokens,
            cache_read_tokens=usage.cached_tokens,
            cache_write_tokens=usage.cache_write_tokens,
            output_tokens=usage.completion_tokens,
        )
        price = self.model.calc_price(counts, self.provider)
        return None if price.model_price.input_mtok is None else float(price.total_price)


@lru_cache(maxsize=256)
def find(provider: str, base_url: str, name: str) -> Entry | None:
    from genai_prices.data_snapshot import get_snapshot

    if provider in ("local", "ollama"):
        return None
    snapshot = get_snapshot()
    known_id = PROVIDERS[provider].catalogue or None
    try:
        seller = snapshot.find_provider(None, known_id, base_url)
    except LookupError:
        seller = None
    try:
        return Entry(*snapshot.find_provider_model(name, seller, None, None), exact=seller is not None)
    except LookupError:
        return None


def is_router_name(name: str) -> bool:
    """Whether OpenRouter has a model of exactly this name."""
    entry = find("openrouter", "", name)
    return entry is not None and entry.model.id == name.lower()
