"""The figures behind a bar plot. templates/parts.html draws it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

_MOST_LABELS = 4


@dataclass(frozen=True)
class Bar:
    label: str
    value: float
    description: str


@dataclass(frozen=True)
class Plot:
    name: str
    bars: Sequence[Bar]
    top: float
    shown: Callable[[float], str]

    @classmethod
    def of(cls, name: str, bars: Sequence[Bar], shown: Callable[[float], str]) -> "Plot":
        """With an axis that ends at a round figure."""
        highest = max((bar.value for bar in bars), default=0) or 1
        magnitude = 10 ** math.floor(math.log10(highest))
        top = next(step * magnitude for step in (1, 2, 4, 6, 8, 10) if step * magnitude >= highest * (1 - 1e-9))
        return cls(name, bars, top, shown)

    @classmethod
    def of_shares(cls, name: str, bars: Sequence[Bar]) -> "Plot":
        return cls(name, bars, 1, "{:.0%}".format)

    def has_label(self, position: int) -> bool:
        """Counted back from the last bar, which always has one."""
        if len(self.bars) <= 2 * _MOST_LABELS and len(self.bars[0].label) <= 3:
            return True
        return (len(self.bars) - 1 - position) % math.ceil(len(self.bars) / _MOST_LABELS) == 0
