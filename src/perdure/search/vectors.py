"""Arithmetic on a few vectors. The worker does without numpy, since Postgres narrows the many down."""

import math
import struct
from array import array
from collections.abc import Iterable, Sequence
from operator import mul, sub

Vector = Sequence[float]  # of length one, or all zeros
_NOTHING = 1e-4
_MOST_SIGNS = 512
_LARGEST_BYTE = 127
_STEP = struct.Struct("<f")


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


def signs(vector: Vector) -> str:
    """As a string of bits. Near vectors differ in few."""
    return "".join(["1" if value > 0 else "0" for value in vector[:_MOST_SIGNS]])


def packed(vector: Vector) -> bytes:
    """A byte for each dimension, and before them the float that they are multiples of."""
    step = max(map(abs, vector)) / _LARGEST_BYTE or 1
    return _STEP.pack(step) + array("b", [round(value / step) for value in vector]).tobytes()


def cosine_with_packed(vector: Vector, stored: bytes) -> float:
    (step,) = _STEP.unpack_from(stored)
    multiples = array("b", stored[_STEP.size :])
    if len(multiples) != len(vector):
        return 0
    return float(step * cosine(vector, multiples))
