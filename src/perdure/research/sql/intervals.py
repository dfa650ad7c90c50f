"""Student's t interval of a mean."""

import math
from collections.abc import Sequence
from functools import cache
from statistics import fmean, stdev

from pydantic import BaseModel

_CONFIDENCE = 0.95


class Estimate(BaseModel):
    mean: float
    interval: tuple[float, float] | None  # a single value has none


def estimate(values: Sequence[float], least: float = -math.inf, most: float = math.inf) -> Estimate:
    """`least` and `most` are what the quantity can be at all."""
    mean = fmean(values)
    if len(values) < 2:
        return Estimate(mean=mean, interval=None)
    reach = critical_t(len(values) - 1) * stdev(values) / math.sqrt(len(values))
    return Estimate(mean=mean, interval=(max(least, mean - reach), min(most, mean + reach)))


@cache
def critical_t(freedom: int) -> float:
    """With t = √freedom · tan(angle), the density is a power of the angle's cosine, which is summed in thin slices."""
    width = 1e-5
    scale = 2 * math.exp(math.lgamma((freedom + 1) / 2) - math.lgamma(freedom / 2)) / math.sqrt(math.pi)
    angle = 0.0
    covered = 0.0
    while covered < _CONFIDENCE:
        covered += scale * math.cos(angle + width / 2) ** (freedom - 1) * width
        angle += width
    return math.sqrt(freedom) * math.tan(angle)
