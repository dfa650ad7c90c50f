"""Where a home's dashboard listens."""

from pathlib import Path

from pydantic import BaseModel, ValidationError

from perdure.core.home import Home, is_locked, read_json, write_private
from perdure.core.settings.dashboard import DashboardSettings


class Addresses(BaseModel):
    settings: DashboardSettings  # that it was started with
    port: int = 0
    temporal_port: int = 0
    problem: str = ""  # why it does not listen


def lock_file(home: Home) -> Path:
    """A running dashboard holds it."""
    return home.run / "dashboard.lock"


def publish(home: Home, addresses: Addresses) -> None:
    write_private(_file(home), addresses.model_dump_json())


def withdraw(home: Home) -> None:
    _file(home).unlink(missing_ok=True)


def published(home: Home) -> Addresses | None:
    """By a dashboard that runs."""
    if not is_locked(lock_file(home)):
        return None
    try:
        return Addresses.model_validate(read_json(_file(home)))
    except ValidationError:
        return None


def _file(home: Home) -> Path:
    return home.run / "dashboard.json"
