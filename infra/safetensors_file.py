"""Reads the tensors of a safetensors file. The format's own library cannot give bfloat16 to numpy."""

import json
import struct
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

_STORED_AS = {"BF16": np.uint16, "F16": np.float16, "F32": np.float32}


@dataclass(frozen=True)
class Tensor:
    """Where a tensor lies in its file."""

    name: str
    dtype: str
    shape: tuple[int, ...]
    path: Path
    offset: int

    def read(self) -> NDArray[np.float32]:
        raw = np.memmap(self.path, _STORED_AS[self.dtype], mode="r", offset=self.offset, shape=self.shape)
        if self.dtype == "BF16":  # the upper half of a float32
            return (np.array(raw, np.uint32) << 16).view(np.float32)
        return np.array(raw, np.float32)


def list_tensors(path: Path) -> list[Tensor]:
    with path.open("rb") as file:
        (header_size,) = struct.unpack("<Q", file.read(8))
        header = json.loads(file.read(header_size))
        data_start = file.tell()
    header.pop("__metadata__", None)
    return [
        Tensor(name, entry["dtype"], tuple(entry["shape"]), path, data_start + entry["data_offsets"][0])
        for name, entry in header.items()
    ]
