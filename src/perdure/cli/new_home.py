"""The defaults that a new home gets in its config.toml. An older home keeps behaving as it did."""

from contextlib import suppress
from typing import TYPE_CHECKING

from perdure.cli.output import tell
from perdure.cli.raw_settings import raw_setting
from perdure.core.errors import PerdureError, SettingsError
from perdure.core.home import Home
from perdure.core.usage import dollars

if TYPE_CHECKING:
    from perdure.core.settings import TurnSettings

_BUDGET = {"turn": 5.0, "day": 20.0, "month": 200.0}
_CHANGE_NOTHING = {"-h", "--help", "--version", "--dry-run"}


def mark(arguments: list[str]) -> None:
    """Call before any command, which may give the home settings or a stack without giving it the defaults."""
    if arguments[0] == "completion" or _CHANGE_NOTHING.intersection(arguments):
        return
    home = Home.find()
    with suppress(PerdureError, OSError):  # a command that needs the home reports it
        if home.is_new:
            home.folder(".")
            home.new_marker.touch()


def write_defaults(home: Home, choice: str | None = None) -> None:
    """Call before a turn can start. Whoever has written the model's settings by hand gets only a word of them."""
    if not home.is_new:
        return
    if not any(raw_setting(home, "model", key) for key in ("provider", "name", "base_url")):
        write_with_model(home, choice)
        return
    tell(
        "You set the model by hand, so Perdure adds no defaults. To cap spending and confine commands, run "
        "`perdure config set budget.day 20` and `perdure config set backends.local.confine true`."
    )
    home.new_marker.unlink(missing_ok=True)


def write_with_model(home: Home, choice: str | None = None) -> None:
    """Only a new home gets them, and only for what the user has not set.

    A workflow or a job can run commands without a model, so confinement does not wait for one.
    """
    if not home.is_new:
        return
    from perdure.core import settings
    from perdure.core.secrets import Secrets
    from perdure.core.settings import choosing

    with suppress(SettingsError):  # the command itself reports it
        loaded = settings.load(home)
        local = loaded.backend("local")
        if local.kind == "local" and "confine" not in local.model_fields_set:
            _write_confinement(home)
        _write_budget(home, choosing.with_choice(loaded, choice or "", Secrets(home), ""))
        home.new_marker.unlink(missing_ok=True)


def _write_confinement(home: Home) -> None:
    from perdure.core import settings
    from perdure.infra import bubblewrap

    try:
        bubblewrap.find()
    except bubblewrap.CannotConfineError as error:
        tell(f"{error} So commands will run as you, unconfined, and risky ones will wait for your approval.")
        return
    settings.update(home, {("backends", "local", "confine"): True})
    tell(f"Commands are confined to their workspace, and cannot see your keys. See [backends.local] in {home.config}.")


def _write_budget(home: Home, chosen: "TurnSettings") -> None:
    """Only a model with a price gets one, since one without would be refused."""
    from perdure.core import pricing, settings

    if not pricing.has_price(chosen.model):
        tell("The model's price is not known, so there is no cap on spending. For one, set model.price and budget.day.")
    if not pricing.costs_money(chosen.model):
        return
    amounts = _BUDGET | chosen.budget.model_dump(exclude_none=True)
    missing: dict[tuple[str, ...], float] = {
        ("budget", name): amounts[name] for name in _BUDGET if name not in chosen.budget.model_fields_set
    }
    if missing:
        settings.update(home, missing)
        caps = ", ".join(f"{dollars(amount)} a {name}" for name, amount in amounts.items())
        tell(f"Perdure will ask before it spends more than {caps}. Change that under [budget] in {home.config}.")
