"""The local model's speed, with and without the vector kernels: python -m benchmarks.local_model [MODEL...].

"Plain" is conda-forge's llama.cpp as Perdure 0.1.0 ran it, which is how `local.server` runs any build. A MODEL is what
follows `local/`; without one, the defaults of 0.1.0 and of this version are measured. The times are the server's own.
"""

import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from benchmarks.rig import load
from perdure.core.providers import PROVIDERS
from perdure.infra import programs
from tests.support.llama import running_llama

FIRST_DEFAULT = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
DEFAULT = PROVIDERS["local"]
READ_TOKENS = 384  # a lean prompt with one short tool result
WRITTEN_TOKENS = 24  # one tool call


@dataclass(frozen=True)
class Speed:
    """In tokens a second."""

    reading: float
    writing: float


def measure(model: str, server: str = "") -> Speed:
    with (
        tempfile.TemporaryDirectory() as folder,
        running_llama(Path(folder), model, DEFAULT.context_window, server=server) as llama,
    ):
        text = "The quick brown fox jumps over the lazy dog. " * READ_TOKENS
        tokens = llama.http.post("/tokenize", json={"content": text}).raise_for_status().json()["tokens"]
        request = {"prompt": tokens[:READ_TOKENS], "n_predict": WRITTEN_TOKENS, "ignore_eos": True, "temperature": 0}
        timings = llama.http.post("/completion", json=request).raise_for_status().json()["timings"]
    assert (timings["prompt_n"], timings["predicted_n"]) == (READ_TOKENS, WRITTEN_TOKENS), timings
    return Speed(timings["prompt_per_second"], timings["predicted_per_second"])


def compare(title: str, plain: Speed, built_in: Speed) -> None:
    print(f"\n{title}\n{'tokens a second':16}{'plain':>10}{'built-in':>10}{'ratio':>8}")
    print(_row("reading", plain.reading, built_in.reading))
    print(_row("writing", plain.writing, built_in.writing), flush=True)


def _row(label: str, plain: float, built_in: float) -> str:
    return f"{label:16}{plain:10.2f}{built_in:10.2f}{built_in / plain:8.1f}"


def main(models: list[str]) -> None:
    plain_server = str(programs.program("llama", "llama-server"))
    print(f"Reading {READ_TOKENS} tokens, then writing {WRITTEN_TOKENS}; {load()}")
    plain: dict[str, Speed] = {}
    built_in: dict[str, Speed] = {}
    for model in models:
        plain[model] = measure(model, plain_server)
        built_in[model] = measure(model)
        compare(model, plain[model], built_in[model])
    if {FIRST_DEFAULT, DEFAULT.model} <= set(models):
        compare(f"{FIRST_DEFAULT} plain, {DEFAULT.model} built-in", plain[FIRST_DEFAULT], built_in[DEFAULT.model])
    print(f"\nAt the end: {load()}")


if __name__ == "__main__":
    main(sys.argv[1:] or [FIRST_DEFAULT, DEFAULT.model])
