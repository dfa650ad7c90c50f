"""Stored text as part of a command's answer."""

import re
from collections.abc import Sequence

from perdure.core.text import one_line

MOST_ITEMS = 50


def plain(text: object, limit: int = 160) -> str:
    """One line in which nothing is taken for markup."""
    return re.sub(r"([\\`*_\[\]<>~&])", r"\\\1", one_line(str(text or ""), limit))


def code(text: object) -> str:
    return f"`{one_line(str(text), 200).replace('`', chr(39))}`"


def bullets(items: Sequence[str], empty: str) -> str:
    lines = [f"- {item}" for item in items[:MOST_ITEMS]]
    if len(items) > MOST_ITEMS:
        lines.append(f"- … and {len(items) - MOST_ITEMS} more")
    return "\n".join(lines) or empty
