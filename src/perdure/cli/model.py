"""model: listing the providers and switching between them."""

import os
import tomllib
from contextlib import suppress

from perdure.cli.output import Json, print_json, print_rows, say, tell
from perdure.core.errors import NoModelError, SettingsError, UsageError
from perdure.core.home import Home
from perdure.core.providers import PROVIDERS
from perdure.core.secrets import Secrets, save_key
from perdure.core.text import read_text


def model(
    choice: str | None = None, *, base_url: str | None = None, context_window: int | None = None, json: Json = False
) -> None:
    """List the providers, or switch model. The next turn uses it.

    Parameters
    ----------
    choice
        PROVIDER, PROVIDER/NAME or NAME. For a model of your own: local/PATH.gguf or local/OWNER/REPO/FILE.gguf.
    base_url
        The address of an OpenAI-compatible server, usually ending in /v1.
    context_window
        The model's context in tokens, if it is not the provider's usual one.
    """
    from perdure.core import settings

    home = Home.find()
    if choice or base_url or context_window:
        switch(home, choice, base_url, context_window)
    secrets, current, problem = Secrets(home), None, None
    try:
        current = settings.load(home).model.resolved(secrets)
    except NoModelError:
        problem = "No model is set up. Choose one with `perdure model PROVIDER[/NAME]`."
    except SettingsError as error:
        settings.load(home)
        problem = str(error)
    rows = [
        {
            "provider": name,
            "default_model": preset.model,
            "key": next((f"{key} (found)" for key in preset.keys if secrets.get(key)), next(iter(preset.keys), "")),
        }
        for name, preset in PROVIDERS.items()
    ]
    if json:
        shown = current and current.model_dump(include={"provider", "name", "base_url", "context_window"})
        return print_json({"current": shown, "problem": problem, "providers": rows})
    if not choice:
        print_rows(rows, ["provider", "default_model", "key"], False, "")
    return say(f"Using {current.label}." if current else str(problem))


def switch(home: Home, choice: str | None, base_url: str | None = None, context_window: int | None = None) -> None:
    from perdure.core import settings

    before = settings.load(home).model
    after = before.switched(prepare_model(home, choice) or "") if choice else before
    changes = after.as_choice().model_dump() | {"base_url": base_url or after.base_url}
    changes["provider"] = after.provider or ("custom" if base_url else "")
    changes["context_window"] = context_window or after.context_window
    blank = type(after)()
    settings.update(
        home,
        {("model", k): None if v == getattr(blank, k) else v for k, v in changes.items() if v != getattr(before, k)},
    )


def prepare_model(home: Home, choice: str | None) -> str | None:
    """Fetch the local model here, where its progress can be seen. Returns `choice` with any path made absolute."""
    configured: dict[str, str] = {}
    with suppress(UsageError, ValueError, TypeError, RecursionError):  # the service explains what is wrong with it
        configured = dict(tomllib.loads(read_text(home.config)).get("model", {}))
    local = configured.get("provider") == "local"
    provider, _, name = (choice or "").partition("/")
    if provider != "local" and (choice or not local):
        return choice
    from perdure.infra import llama

    if name and os.path.isfile(os.path.expanduser(name)):
        name = os.path.abspath(os.path.expanduser(name))
        choice = f"local/{name}"
    llama.prepare(home, name or (local and str(configured.get("name", ""))) or PROVIDERS["local"].model)
    return choice


def key_name(provider: str) -> str:
    """The variable that holds a provider's key, if it takes one."""
    keys = PROVIDERS[provider].keys if provider else ()
    return next(iter(keys), "PERDURE_API_KEY" if provider == "custom" else "")


def offer_models(home: Home) -> None:
    """Ask at the terminal which model to use, and save the answer."""
    choice, base_url, key = ask_for_model(home)
    if key:
        save_key(home, key_name(choice.partition("/")[0]), key)
    switch(home, choice, base_url)


def ask_for_model(home: Home, replace_key: bool = False) -> tuple[str, str | None, str]:
    """PROVIDER[/NAME], the address if the provider needs one, and the key if one was typed."""
    from getpass import getpass

    names = sorted(PROVIDERS, key=lambda name: name != "local")
    notes = {"local": "a small model on this machine; no key, a download of 3.4 GB", "custom": "any compatible server"}
    tell("Which model should Perdure use?")
    for number, name in enumerate(names, 1):
        tell(f"  {number}. {name:<11}{notes.get(name, PROVIDERS[name].model)}")
    try:
        typed = input("Number or name [1]: ").strip().lower() or "1"
        provider = {str(number): name for number, name in enumerate(names, 1)}.get(typed, typed)
        if provider not in PROVIDERS:
            raise UsageError(f"{typed!r} is not one of the choices.")
        preset = PROVIDERS[provider]
        base_url = input("Address, usually ending in /v1: ").strip() if provider == "custom" else None
        name = (
            "" if provider == "local" else input(f"Model name{f' [{preset.model}]' if preset.model else ''}: ").strip()
        )
        variable, key = key_name(provider), ""
        known = bool(Secrets(home).get(variable))
        if variable and (replace_key or not known):
            key = getpass(f"{variable} ({'Enter keeps the present one' if known else 'not shown'}): ").strip()
    except EOFError:
        raise NoModelError("No model was chosen.") from None
    return f"{provider}/{name}".rstrip("/"), base_url, key
