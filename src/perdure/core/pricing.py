"""What a call costs: by the server's word, else by the catalogue, else by the settings."""

from perdure.core import catalogue
from perdure.core.errors import SettingsError
from perdure.core.settings.model import ModelChoice
from perdure.core.usage import Usage

_SAMPLE = Usage(1000, 1000)


def cost_of(model: ModelChoice, usage: Usage) -> float | None:
    """In dollars, or None if nobody gives a price. `model` is resolved."""
    if usage.cost is not None:
        return usage.cost
    entry = catalogue.find(model.provider, model.base_url, model.name)
    listed = entry.cost(usage) if entry else None
    # The server's own list outranks the catalogue, and so does the user where the catalogue has only a namesake.
    if model.price and (listed is None or "price" in model.looked_up or not (entry and entry.exact)):
        return model.price.cost(usage)
    return 0.0 if _runs_for_free(model) else listed


def _runs_for_free(model: ModelChoice) -> bool:
    if model.provider == "ollama":
        return not model.name.endswith((":cloud", "-cloud")) and "ollama.com" not in model.base_url
    return model.provider == "local"


def costs_money(model: ModelChoice) -> bool:
    """Whether it has a known price above zero."""
    return bool(cost_of(model, _SAMPLE))


def is_free(model: ModelChoice) -> bool:
    return cost_of(model, _SAMPLE) == 0


def has_price(model: ModelChoice) -> bool:
    """OpenRouter gives each call's cost with its reply, also for a model that has no fixed price."""
    return model.provider == "openrouter" or cost_of(model, _SAMPLE) is not None


def require_price(model: ModelChoice, setting: str = "model") -> None:
    """`setting` is the one that names the model."""
    if not has_price(model):
        where = "model.price" if setting == "model" else f"`price` in its table under {setting}"
        raise SettingsError(
            f"A budget cannot be kept, since the price of {model.label} is unknown. Set {where}, as in "
            "`price = { input = 3.0, output = 15.0 }` (dollars a million tokens), or remove the budget."
        )
