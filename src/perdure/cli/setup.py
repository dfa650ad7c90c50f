"""setup: choosing a model, and testing its key before anything is saved."""

import os
import sys
from pathlib import Path

from perdure.cli.model import ask_for_model, key_name, prepare_model, switch
from perdure.cli.output import Flag, Json, interactive, print_json, say, tell
from perdure.cli.probe import Probed, facts_of, probe
from perdure.core import settings
from perdure.core.errors import NoModelError, PerdureError, UsageError
from perdure.core.home import Home
from perdure.core.providers import CUSTOM_KEY, PROVIDERS, Api
from perdure.core.secrets import Secrets, redact, save_key
from perdure.core.settings.section import suggest


class _WithKey(Secrets):
    """The home's keys, and one that is not saved yet."""

    def __init__(self, home: Home, name: str, value: str) -> None:
        super().__init__(home)
        self._name = name
        self._value = value

    def get(self, name: str) -> str | None:
        return (name == self._name and self._value) or super().get(name)

    def keys(self, name: str) -> list[str]:
        if name == self._name and self._value:
            return [self._value]
        return super().keys(name)

    def redact(self, text: str) -> str:
        return super().redact(redact(text, filter(None, [self._value])))


def setup(
    *,
    provider: str | None = None,
    model: str | None = None,
    base_url: str | None = None,
    api: Api | None = None,
    ca_file: Path | None = None,
    key_stdin: Flag = False,
    no_test: Flag = False,
    json: Json = False,
) -> None:
    """Choose a model and test it with a request. With any of these flags, or without a terminal, nothing is asked.

    Parameters
    ----------
    provider
        One of those that `perdure model` lists.
    model
        The model's name, if not the provider's usual one.
    base_url
        The server's address. For chat and responses it usually ends in /v1.
    api
        The wire protocol, if not the provider's usual one.
    ca_file
        A PEM file with the authority that signed the server's certificate.
    key_stdin
        Read the key from standard input. Otherwise it comes from the environment or .env.
    no_test
        Save without sending the one short test request.
    """
    home = Home.find()
    if provider and provider not in PROVIDERS:
        raise UsageError(f"Unknown provider {provider!r}; {suggest(provider, list(PROVIDERS))}")
    asking = interactive() and not (provider or model or base_url or api or ca_file or key_stdin)
    provider_meant = bool(provider or asking)
    if base_url and not provider:
        provider = "custom"
    choice = "/".join(filter(None, [provider, model]))
    key = ""
    if key_stdin:
        key = sys.stdin.readline(10_000).strip()
    while True:
        if asking:
            choice, base_url, key = ask_for_model(home, replace_key=True)
        try:
            given = {"base_url": base_url, "api": api, "ca_file": ca_file and str(ca_file.expanduser().resolve())}
            present = {name: value for name, value in given.items() if value}
            probed = _try(home, choice, present, key, not no_test, provider_meant)
            break
        except NoModelError:
            raise UsageError("Name a provider, as in `perdure setup --provider openrouter`.") from None
        except PerdureError as error:
            if not asking:
                raise
            tell(f"{error} Nothing was saved. Try again, or press Ctrl-C.\n")
    chosen = probed.model
    tested = not no_test and chosen.provider != "local"
    outcome = "is set up"
    if tested:
        outcome = "answers"
        for warning in probed.warnings:
            tell(warning)
    if json:
        print_json({"model": chosen.label, "base_url": chosen.base_url, "api": chosen.protocol, "tested": tested})
    else:
        say(f"{chosen.label} {outcome}. It has {facts_of(chosen)}. Start with `perdure`.")


def _try(home: Home, choice: str, given: dict[str, str], key: str, test: bool, provider_meant: bool) -> Probed:
    """`given` holds further keys of [model]."""
    if not given.get("base_url", "http://").startswith(("http://", "https://")):
        raise UsageError("The address must start with http:// or https://.")
    choice = prepare_model(home, choice or None) or ""
    wanted = settings.load(home).model.as_choice()
    if choice:
        wanted = wanted.switched(choice, Secrets(home), provider_meant=provider_meant)
    wanted = wanted.at_address(given.get("base_url")).model_copy(update=given)
    name = wanted.key_env or key_name(wanted.provider_given(Secrets(home))) or CUSTOM_KEY
    secrets = _WithKey(home, name, key or os.environ.get(name, ""))
    chosen = wanted.resolved(secrets)
    probed = Probed(chosen, called_tool=False)
    if test and chosen.provider != "local":
        probed = probe(home, secrets, chosen)
    if key:
        save_key(home, name, key)
    switch(home, choice or chosen.provider, provider_meant, **given)
    return probed
