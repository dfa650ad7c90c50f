"""Filling in ${NAME}."""

import re
from collections.abc import Callable

from perdure.core.errors import SettingsError
from perdure.core.settings.mcp import REFERENCE


def filled(text: str, look_up: Callable[[str], str | None], place: object) -> str:
    """`place` is where the user adds a variable that is missing."""

    def value(found: re.Match[str]) -> str:
        if not (known := look_up(found[1])):
            raise SettingsError(f"{found[1]} is not set; add it to {place}")
        return known

    return REFERENCE.sub(value, text)
