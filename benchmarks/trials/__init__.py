"""What `benchmarks.limits` tries."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

MB = 1_000_000
PNG = b"\x89PNG\r\n\x1a\n"


@dataclass(frozen=True)
class Trial:
    """An attempt is taken if it returns, and refused if it raises a PerdureError. Anything else is a miss."""

    name: str
    attempt: Callable[[], object]
    expected: tuple[str, ...] = ("taken", "refused")


def limit(name: str, most: int, attempt: Callable[[int], object], far: int = 10) -> list[Trial]:
    """`most` is the figure as users are told it, and not the constant, so that the two cannot drift apart."""
    return [
        Trial(f"{name}: {most:,}", partial(attempt, most), ("taken",)),
        Trial(f"{name}: {most * far:,}", partial(attempt, most * far), ("refused",)),
    ]
