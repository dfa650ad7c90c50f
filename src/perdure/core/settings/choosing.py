"""Which models a turn uses: its own, the fallbacks, and those named for side work."""

from collections.abc import Iterator
from typing import TypeVar

from perdure.core.errors import SettingsError
from perdure.core.secrets import Secrets
from perdure.core.settings import TurnSettings
from perdure.core.settings.model import ModelChoice

Choice = TypeVar("Choice", bound=ModelChoice)


def side_models(settings: TurnSettings) -> dict[str, ModelChoice]:
    """By the setting that names each."""
    named = {
        "agent.summary_model": settings.agent.summary_model,
        "search.title_model": settings.search.title_model,
        "learning.review_model": settings.learning.review_model,
        "learning.curator_model": settings.learning.curator_model,
    }
    return {setting: model for setting, model in named.items() if model}


def every_model(settings: TurnSettings, secrets: Secrets, key_holder: str) -> Iterator[tuple[str, ModelChoice]]:
    """Each model that resolved settings may call, with the setting that names it."""
    yield "model", settings.model
    for fallback in settings.model.fallbacks:
        yield "model.fallbacks", fallback
    for setting, own in side_models(settings).items():
        yield setting, with_side_model(settings, own, secrets, key_holder).model


def custom_key_holder(settings: TurnSettings) -> str:
    """The address that PERDURE_API_KEY belongs to: the first custom server in the settings."""
    every = [settings.model, *settings.model.fallbacks, *side_models(settings).values()]
    return next((each.base_url for each in every if each.base_url and each.provider in ("", "custom")), "")


def with_choice(settings: TurnSettings, choice: str, secrets: Secrets, key_holder: str) -> TurnSettings:
    """The settings with PROVIDER, PROVIDER/NAME or NAME applied, and the model and its fallbacks resolved."""
    wanted = settings.model.switched(choice, secrets) if choice else settings.model
    for fallback in wanted.fallbacks:
        # Its table is the only place that has this model's address and protocol.
        if fallback.base_url and choice == f"{fallback.provider or 'custom'}/{fallback.name}" != settings.model.label:
            wanted = wanted.model_copy(update=dict(fallback))
    chosen = _resolved(wanted, secrets, key_holder)
    fallbacks = [_fallback(chosen, each, secrets, key_holder) for each in chosen.fallbacks]
    return settings.model_copy(update={"model": chosen.model_copy(update={"fallbacks": fallbacks})})


def with_side_model(settings: TurnSettings, own: ModelChoice, secrets: Secrets, key_holder: str) -> TurnSettings:
    """For work that may have a model of its own. A table with neither provider nor address changes only its keys."""
    main = settings.model
    if _has_own_server(own, main):
        side = main.model_copy(update=dict(own))
    else:
        side = _with_keys_of(own, main.renamed(own.name or main.name))
    return settings.model_copy(update={"model": _resolved(side, secrets, key_holder)})


def _has_own_server(own: ModelChoice, main: ModelChoice) -> bool:
    if own.provider == "custom" and main.provider == "custom":
        return bool(own.base_url)
    return bool(own.provider or own.base_url)


def _with_keys_of(own: ModelChoice, model: Choice) -> Choice:
    named = {key: getattr(own, key) for key in own.model_dump(exclude_defaults=True, exclude={"name"})}
    still_looked_up = tuple(key for key in model.looked_up if key not in named)
    return model.model_copy(update=named | {"looked_up": still_looked_up})


def _fallback(main: ModelChoice, fallback: ModelChoice, secrets: Secrets, key_holder: str) -> ModelChoice:
    if not _has_own_server(fallback, main):
        fallback = _with_keys_of(fallback, main.switched(fallback.name or main.name, secrets).as_choice())
    try:
        return _resolved(fallback, secrets, key_holder)
    except SettingsError as error:
        raise SettingsError(f"In model.fallbacks: {error}") from error


def _resolved(model: Choice, secrets: Secrets, key_holder: str) -> Choice:
    return model.resolved(secrets, custom_key=key_holder.rstrip("/") in ("", model.base_url.rstrip("/")))
