"""What passes between a script and the world is JSON, of a bounded size."""

import json
from datetime import date, time, timedelta
from typing import Any

from perdure.core.errors import LimitError
from perdure.core.text import storable_json

MAX_VALUE_CHARACTERS = 10_000_000
MAX_VALUE_ITEMS = 1_000_000


def to_json(value: Any, limit: int = MAX_VALUE_CHARACTERS) -> str:
    """Sets become lists, and dates their ISO form. Raises LimitError, or TypeError for what JSON cannot hold."""
    too_large = LimitError(f"A value may have {limit:,} characters as JSON, and {MAX_VALUE_ITEMS:,} items.")
    left = limit
    items = 0

    # A list that holds another many times is small in a script and vast as JSON, so it is counted on the way.
    def plain(item: Any) -> Any:
        nonlocal left, items
        items += 1
        if isinstance(item, str):
            left -= len(item)
        if left < 0 or items > MAX_VALUE_ITEMS:
            raise too_large
        if item is None or isinstance(item, str | int | float):
            return item
        if isinstance(item, dict):
            return {str(plain(key)): plain(each) for key, each in item.items()}
        if isinstance(item, list | tuple):
            return [plain(each) for each in item]
        if isinstance(item, set | frozenset):
            return sorted((plain(each) for each in item), key=str)
        if isinstance(item, date | time):
            return item.isoformat()
        if isinstance(item, timedelta):
            return item.total_seconds()
        if getattr(item, "is_dataclass", False) and hasattr(item, "attributes"):
            return plain(item.attributes)
        raise TypeError(f"A value of the type {type(item).__name__} is not JSON.")

    try:
        text = json.dumps(storable_json(plain(value)), ensure_ascii=False)
    except RecursionError:
        raise LimitError("The value is nested too deeply.") from None
    if len(text) > limit:
        raise too_large
    return text


def as_text(value_json: str) -> str:
    """For a reader: a string without its quotes, and anything else as JSON."""
    if value_json.startswith('"'):
        return str(json.loads(value_json))
    return value_json
