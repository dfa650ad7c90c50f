"""Arithmetic on a few vectors. The worker does without numpy; the embedder process compares many."""

import math
from array import array
from collections.abc import Iterable, Sequence
from operator import mul, sub

Vector = Sequence[float]  # of length one, or all zeros
_NOTHING = 1e-4


def cosine(first: Vector, second: Vector) -> float:
    return float(sum(map(mul, first, second)))


def unit(values: Iterable[float]) -> Vector:
    numbers = list(values)
    length = math.hypot(*numbers)
    if length < _NOTHING:
        return array("f", [0.0] * len(numbers))
    return array("f", [number / length for number in numbers])


def mean(vectors: Sequence[Vector]) -> list[float]:
    return [sum(column) / len(vectors) for column in zip(*vectors, strict=True)]


def centred(vector: Vector, centre: Sequence[float]) -> Vector:
    """Without what a model's vectors all have in common, so that unrelated texts come out near zero."""
    return unit(map(sub, vector, centre))
