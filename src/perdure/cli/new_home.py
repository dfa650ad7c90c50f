"""The defaults that a new home gets in its config.toml. An older home keeps behaving as it did."""

from typing import TYPE_CHECKING

from perdure.cli.output import tell
from perdure.core.errors import SettingsError
from perdure.core.home import Home
from perdure.core.usage import dollars

if TYPE_CHECKING:
    from perdure.core.settings.model import ModelSettings

_BUDGET = {"turn": 5.0, "day": 20.0, "month": 200.0}


def is_new(home: Home) -> bool:
    """Whether it has neither settings nor a stack yet."""
    return not home.config.exists() and not (home.path / "stack").exists()


def write_defaults(home: Home, choice: str | None = None) -> None:
    from perdure.core import settings
    from perdure.core.secrets import Secrets
    from perdure.core.settings import choosing

    try:
        model = choosing.with_choice(settings.load(home), choice or "", Secrets(home), "").model
    except SettingsError:
        return  # the command itself reports it
    _write_budget(home, model)
    _write_confinement(home)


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


def _write_budget(home: Home, model: "ModelSettings") -> None:
    """Only a model with a price gets one, since one without would be refused."""
    from perdure.core import pricing, settings

    if pricing.costs_money(model):
        settings.update(home, {("budget", name): amount for name, amount in _BUDGET.items()})
        caps = ", ".join(f"{dollars(amount)} a {name}" for name, amount in _BUDGET.items())
        tell(f"Perdure will ask before it spends more than {caps}. Change that under [budget] in {home.config}.")
