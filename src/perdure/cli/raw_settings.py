"""Reads config.toml without checking it, which would have `perdure run` import pydantic."""

import tomllib

from perdure.core.errors import UsageError
from perdure.core.home import Home
from perdure.core.text import read_text


def raw_setting(home: Home, table: str, key: str) -> str:
    """Empty if it is not set, or if the file is not valid. The service explains what is wrong with that."""
    try:
        return str(tomllib.loads(read_text(home.config))[table][key])
    except (UsageError, ValueError, TypeError, KeyError, RecursionError):
        return ""
