"""model: listing the providers and switching between them."""

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from perdure.cli import new_home
from perdure.cli.output import Json, print_json, print_table, say, tell
from perdure.cli.raw_settings import raw_setting
from perdure.core.errors import NoModelError, SettingsError, UsageError
from perdure.core.home import Home
from perdure.core.providers import CUSTOM_KEY, PROVIDERS, Api
from perdure.core.secrets import Secrets, save_key

if TYPE_CHECKING:
    from perdure.core.settings.model import ModelChoice


@dataclass(frozen=True)
class _ProviderListing:
    provider: str
    default_model: str
    key: str


def model(
    choice: str | None = None,
    *,
    base_url: str | None = None,
    context_window: int | None = None,
    api: Api | None = None,
    json: Json = False,
) -> None:
    """List the providers, or switch model. The next turn uses it.

    Parameters
    ----------
    choice
        PROVIDER, PROVIDER/NAME or NAME. For a model of your own: local/PATH.gguf or local/OWNER/REPO/FILE.gguf.
    base_url
        The server's address. For chat and responses it usually ends in /v1.
    context_window
        The model's context in tokens, if its server does not say, or to use less of it.
    api
        The wire protocol, if not the provider's usual one.
    """
    from perdure.cli.probe import facts_of

    home = Home.find()
    if choice or base_url or context_window or api:
        switch(home, choice, base_url=base_url, context_window=context_window, api=api)
    secrets = Secrets(home)
    current, problem = _current(home, secrets)
    providers = [
        _ProviderListing(name, preset.model, _key_state(preset.keys, secrets)) for name, preset in PROVIDERS.items()
    ]
    if json:
        shown = None
        if current:
            shown = current.model_dump(include={"provider", "name", "base_url", "context_window"})
            shown["api"] = current.protocol
        print_json({"current": shown, "problem": problem, "providers": providers})
        return
    if not choice:
        print_table(
            [{"provider": each.provider, "default model": each.default_model, "key": each.key} for each in providers]
        )
    if current:
        say(f"Using {current.label}. It has {facts_of(current)}.")
    if problem:
        say(problem)


def _current(home: Home, secrets: Secrets) -> tuple["ModelChoice | None", str | None]:
    """The model that is set up, if one is, and what keeps it from being used, if anything does."""
    from perdure.cli.probe import describe
    from perdure.core import catalogue, pricing, settings

    loaded = settings.load(home)
    current: ModelChoice | None = None
    try:
        current = loaded.model.resolved(secrets)
        entry = catalogue.find(current.provider, current.base_url, current.name)
        if not entry or current.base_url != PROVIDERS[current.provider].base_url:
            current = describe(home, secrets, current)
        if loaded.budget.is_set:
            pricing.require_price(current)
    except NoModelError:
        return current, "No model is set up. Choose one with `perdure model PROVIDER[/NAME]`."
    except SettingsError as error:
        return current, str(error)
    return current, None


def _key_state(variables: tuple[str, ...], secrets: Secrets) -> str:
    for variable in variables:
        if secrets.keys(variable):
            return f"{variable} (found)"
    return next(iter(variables), "")


def switch(home: Home, choice: str | None, provider_meant: bool = False, **given: Any) -> None:
    """Save a choice of model, with those of the `given` keys of [model] that have a value."""
    from perdure.core import settings

    before = settings.load(home).model
    after = before
    if choice:
        after = before.switched(prepare_model(home, choice) or "", Secrets(home), provider_meant)
    after = after.at_address(given.get("base_url"))
    wanted = after.as_choice().model_dump() | {key: value for key, value in given.items() if value}
    wanted["provider"] = after.provider
    if given.get("base_url") and not after.provider:
        wanted["provider"] = "custom"
    present = before.model_dump()
    blank = type(before)().model_dump()
    changes = {key: value for key, value in wanted.items() if value != present[key]}
    settings.update(home, {("model", key): None if value == blank[key] else value for key, value in changes.items()})
    dropped = [f"model.{key}" for key in ("api", "ca_file", "price") if present[key] and not wanted[key]]
    if dropped:
        tell(f"Removed what was set for the earlier model: {', '.join(dropped)}.")
    new_home.write_with_model(home)


def prepare_model(home: Home, choice: str | None) -> str | None:
    """Fetch the local model here, where its progress can be seen. Returns `choice` with any path made absolute."""
    local = raw_setting(home, "model", "provider") == "local"
    provider, _, name = (choice or "").partition("/")
    if provider != "local" and (choice or not local):
        return choice
    from perdure.infra import llama

    if name and os.path.isfile(os.path.expanduser(name)):
        name = os.path.abspath(os.path.expanduser(name))
        choice = f"local/{name}"
    llama.prepare(home, name or (local and raw_setting(home, "model", "name")) or PROVIDERS["local"].model)
    return choice


def key_name(provider: str) -> str:
    """The variable that holds a provider's key, if it takes one."""
    keys = PROVIDERS[provider].keys if provider else ()
    return next(iter(keys), CUSTOM_KEY if provider == "custom" else "")


def offer_models(home: Home) -> None:
    """Ask at the terminal which model to use, and save the answer."""
    choice, base_url, key = ask_for_model(home)
    if key:
        save_key(home, key_name(choice.partition("/")[0]), key)
    switch(home, choice, provider_meant=True, base_url=base_url)


def ask_for_model(home: Home, replace_key: bool = False) -> tuple[str, str | None, str]:
    """PROVIDER[/NAME], the address if the provider needs one, and the key if one was typed."""
    from getpass import getpass

    names = sorted(PROVIDERS, key=lambda name: name != "local")
    notes = {"local": "a small model on this machine; no key, a download of 5.1 GB", "custom": "any compatible server"}
    tell("Which model should Perdure use?")
    for number, name in enumerate(names, 1):
        tell(f"  {number}. {name:<11}{notes.get(name, PROVIDERS[name].model)}")
    try:
        typed = input("Number or name [1]: ").strip().lower() or "1"
        provider = {str(number): name for number, name in enumerate(names, 1)}.get(typed, typed)
        if provider not in PROVIDERS:
            raise UsageError(f"{typed!r} is not one of the choices.")
        preset = PROVIDERS[provider]
        base_url = None
        if provider == "custom":
            base_url = input("Address, usually ending in /v1: ").strip()
        name = ""
        if provider != "local":
            default = f" [{preset.model}]" if preset.model else ""
            name = input(f"Model name{default}: ").strip()
        variable = key_name(provider)
        key = ""
        known = bool(Secrets(home).get(variable))
        if variable and (replace_key or not known):
            hint = "Enter keeps the present one" if known else "not shown"
            key = getpass(f"{variable} ({hint}): ").strip()
    except EOFError:
        raise NoModelError("No model was chosen.") from None
    return f"{provider}/{name}".rstrip("/"), base_url, key
