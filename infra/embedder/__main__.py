"""A worker's embedder process. It answers requests on its standard input, and ends when that is closed."""

import os
import pickle
import sys
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from perdure.infra.embedder.protocol import LENGTH_BYTES, Failed, Request, framed

if TYPE_CHECKING:
    from perdure.infra.embedder.encoder import Encoder


@lru_cache(maxsize=2)
def _encoder(folder: Path) -> "Encoder":
    from perdure.infra.embedder.encoder import Encoder

    return Encoder(folder)


def _answer(request: Request) -> object:
    return [_encoder(request.folder).encode(text).astype("float32").tobytes() for text in request.texts]


def main() -> None:
    with suppress(OSError):  # when memory runs out, the kernel takes this before the stack
        Path("/proc/self/oom_score_adj").write_text("1000")
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a library prints goes to the log
    while length := sys.stdin.buffer.read(LENGTH_BYTES):
        request = pickle.loads(sys.stdin.buffer.read(int.from_bytes(length)))
        try:
            answer = _answer(request)
        except Exception as error:  # the errors of the runtime and the tokenizer share no root
            answer = Failed(str(error) or type(error).__name__)
        answers.write(framed(answer))
        answers.flush()


if __name__ == "__main__":
    with suppress(BrokenPipeError):
        main()
