"""The defaults that a new home gets in its config.toml. An older home keeps behaving as it did."""

from perdure.cli.output import tell
from perdure.core.errors import SettingsError
from perdure.core.home import Home
from perdure.core.usage import dollars

_BUDGET = {"turn": 5.0, "day": 20.0, "month": 200.0}


def is_new(home: Home) -> bool:
    """Whether it has neither settings nor a stack yet."""
    return not home.config.exists() and not (home.path / "stack").exists()


def write_defaults(home: Home, choice: str | None = None) -> None:
    """Only a model with a price gets a budget, since one without would be refused."""
    from perdure.core import pricing, settings
    from perdure.core.secrets import Secrets
    from perdure.core.settings import choosing

    try:
        model = choosing.with_choice(settings.load(home), choice or "", Secrets(home), "").model
    except SettingsError:
        return  # the command itself reports it
    if pricing.costs_money(model):
        settings.update(home, {("budget", name): amount for name, amount in _BUDGET.items()})
        caps = ", ".join(f"{dollars(amount)} a {name}" for name, amount in _BUDGET.items())
        tell(f"Perdure will ask before it spends more than {caps}. Change that under [budget] in {home.config}.")
