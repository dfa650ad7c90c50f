"""What a worker asks of its embedder process. Each message is a pickle, after its length."""

import pickle
from dataclasses import dataclass
from pathlib import Path

LENGTH_BYTES = 8


@dataclass(frozen=True)
class Encode:
    """Answered with the float32 bytes of each text's vector."""

    folder: Path
    texts: list[str]


@dataclass(frozen=True)
class Failed:
    reason: str


Request = Encode


def framed(message: object) -> bytes:
    body = pickle.dumps(message)
    return len(body).to_bytes(LENGTH_BYTES) + body
