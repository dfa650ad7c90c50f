"""Prints the best of ggml's CPU variants for this processor, if its dot products agree with llama.cpp's own.

`python -I kernel_check.py LLAMA_LIBRARY_FOLDER VARIANT...`. It imports only the standard library, so that no other
C++ runtime is loaded before the one that llama.cpp was built with.
"""

import ctypes
import math
import random
import sys
from pathlib import Path
from typing import NamedTuple

_LENGTH = 1024  # several blocks of any format
# Sums differ by their order of rounding. A misread block changes them altogether.
_TOLERANCE = 0.001
_FLOAT_FORMATS = {"f32": "fp32", "f16": "fp16", "bf16": "bf16"}


class Kernel(NamedTuple):
    """The dot product of a row of weights and a row of activations, each in its own number format."""

    weights: str
    activations: str

    @property
    def name(self) -> str:
        if self.weights in _FLOAT_FORMATS:
            return f"ggml_vec_dot_{self.weights}"
        return f"ggml_vec_dot_{self.weights}_{self.activations}"


KERNELS = (
    *(Kernel(name, name) for name in _FLOAT_FORMATS),
    *(Kernel(name, "q8_0") for name in ("q4_0", "q5_0", "q8_0", "iq4_nl", "mxfp4")),
    *(Kernel(name, "q8_1") for name in ("q4_1", "q5_1")),
    *(Kernel(name, "q8_K") for name in ("q2_K", "q3_K", "q4_K", "q5_K", "q6_K", "iq4_xs")),
)


def main(folder: Path, variants: list[str]) -> None:
    own = ctypes.CDLL(str(folder / "libggml-cpu.so"), ctypes.RTLD_GLOBAL)
    own.ggml_cpu_init()
    # A variant scores 0 on a processor that lacks its instructions.
    best = max(variants, key=lambda variant: ctypes.CDLL(variant).ggml_backend_score())
    borrowed = ctypes.CDLL(best)
    draw = random.Random(0)
    values = [draw.uniform(-1, 2) for _ in range(_LENGTH)]
    for kernel in KERNELS:
        weights = _encode(own, kernel.weights, values)
        activations = _encode(own, kernel.activations, values)
        expected = _dot(own, kernel, weights, activations)
        found = _dot(borrowed, kernel, weights, activations)
        if not math.isclose(found, expected, rel_tol=_TOLERANCE):
            sys.exit(f"{kernel.name} gave {found} in place of {expected}")
    print(best)


def _encode(library: ctypes.CDLL, number_format: str, values: list[float]) -> ctypes.Array[ctypes.c_float]:
    if number_format in _FLOAT_FORMATS:
        encode = library[f"ggml_cpu_fp32_to_{_FLOAT_FORMATS[number_format]}"]
    else:
        encode = library[f"quantize_row_{number_format}"]
    row = ctypes.c_float * _LENGTH  # no format is wider
    encoded = row()
    encode(row(*values), encoded, ctypes.c_int64(_LENGTH))
    return encoded


def _dot(
    library: ctypes.CDLL,
    kernel: Kernel,
    weights: ctypes.Array[ctypes.c_float],
    activations: ctypes.Array[ctypes.c_float],
) -> float:
    result = ctypes.c_float(math.nan)
    stride = ctypes.c_size_t(0)
    rows = 1
    library[kernel.name](_LENGTH, ctypes.byref(result), stride, weights, stride, activations, stride, rows)
    return result.value


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
