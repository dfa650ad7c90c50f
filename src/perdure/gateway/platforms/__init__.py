"""A module for each platform, named as its table in config.toml, holding only that platform's wire details."""

from typing import Any

from perdure.core.errors import require_extra
from perdure.gateway.adapter import Adapter


def load(name: str) -> type[Adapter[Any]]:
    module = require_extra(f"{__name__}.{name}", name)
    return next(each for each in Adapter.__subclasses__() if each.__module__ == module.__name__)
