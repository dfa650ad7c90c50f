"""setup: choosing a model, and testing its key before anything is saved."""

import os
import sys

from perdure.cli.model import ask_for_model, key_name, prepare_model, switch
from perdure.cli.output import Flag, Json, interactive, print_json, say, tell
from perdure.cli.probe import probe
from perdure.core import settings
from perdure.core.errors import NoModelError, PerdureError, UsageError
from perdure.core.home import Home
from perdure.core.providers import PROVIDERS
from perdure.core.secrets import Secrets, save_key
from perdure.core.settings.model import ModelChoice
from perdure.core.settings.section import suggest


class _WithKey(Secrets):
    """The home's keys, and one that is not saved yet."""

    def __init__(self, home: Home, name: str, value: str) -> None:
        super().__init__(home)
        self._name, self._value = name, value

    def get(self, name: str) -> str | None:
        return (name == self._name and self._value) or super().get(name)


def setup(
    *,
    provider: str | None = None,
    model: str | None = None,
    base_url: str | None = None,
    key_stdin: Flag = False,
    no_test: Flag = False,
    json: Json = False,
) -> None:
    """Choose a model and test its key. With any of these flags, or without a terminal, nothing is asked.

    Parameters
    ----------
    provider
        One of those that `perdure model` lists.
    model
        The model's name, if not the provider's usual one.
    base_url
        The address of an OpenAI-compatible server, usually ending in /v1.
    key_stdin
        Read the key from standard input. Otherwise it comes from the environment or .env.
    no_test
        Save without sending the one short test request.
    """
    home = Home.find()
    if provider and provider not in PROVIDERS:
        raise UsageError(f"Unknown provider {provider!r}; {suggest(provider, list(PROVIDERS))}")
    asking = interactive() and not (provider or model or base_url or key_stdin)
    choice = "/".join(filter(None, [provider or ("custom" if base_url else ""), model]))
    key = sys.stdin.readline(10_000).strip() if key_stdin else ""
    while True:
        if asking:
            choice, base_url, key = ask_for_model(home, replace_key=True)
        try:
            chosen = _try(home, choice, base_url, key, not no_test)
            break
        except NoModelError:
            raise UsageError("Name a provider, as in `perdure setup --provider openrouter`.") from None
        except PerdureError as error:
            if not asking:
                raise
            tell(f"{error} Nothing was saved. Try again, or press Ctrl-C.\n")
    tested = not no_test and chosen.provider != "local"
    if json:
        return print_json({"model": chosen.label, "base_url": chosen.base_url, "tested": tested})
    return say(f"{chosen.label} {'answers' if tested else 'is set up'}. Start with `perdure`.")


def _try(home: Home, choice: str, base_url: str | None, key: str, test: bool) -> ModelChoice:
    wanted = settings.load(home).model.as_choice()
    choice = prepare_model(home, choice or None) or ""
    wanted = wanted.switched(choice) if choice else wanted
    if base_url:
        if not base_url.startswith(("http://", "https://")):
            raise UsageError("The address must start with http:// or https://.")
        wanted = wanted.model_copy(update={"base_url": base_url})
    name = wanted.key_env or key_name(wanted.provider) or "PERDURE_API_KEY"
    secrets = _WithKey(home, name, key or os.environ.get(name, ""))
    chosen = wanted.resolved(secrets)
    if test and chosen.provider != "local":
        probe(chosen, secrets.get(chosen.key_env))
    switch(home, choice or chosen.provider, base_url)
    if key:
        save_key(home, name, key)
    return chosen
