"""Finds, downloads or converts the local model's GGUF file."""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from perdure.core.errors import PerdureError, UsageError, require_extra
from perdure.infra import programs

_HUB_NAME = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?:/(.+\.gguf))?")


def converted_folder() -> Path:
    return programs.cache() / "models"


def gguf_for(name: str) -> Path:
    """A model's GGUF file.

    `name` is the path of a GGUF file, OWNER/REPO/FILE.gguf on the hub, or OWNER/REPO of a checkpoint to convert.
    """
    if name.startswith(("/", "~")):
        path = Path(name).expanduser()
        if not path.is_file():
            raise UsageError(f"There is no model file {path}.")
        return path
    parts = _HUB_NAME.fullmatch(name)
    if not parts:
        raise UsageError(f"{name!r} is not a local model. Give a GGUF file's absolute path, or OWNER/REPO/FILE.gguf.")
    repository, file = parts.groups()
    if file:
        return download(repository, file)
    target = converted_folder() / f"{name.replace('/', '--')}-Q4_0.gguf"
    if not target.exists():
        with programs.world_readable():
            target.parent.mkdir(parents=True, exist_ok=True)
        with programs.locked(target.with_suffix(".lock")):
            if not target.exists():
                _convert(name, target)
    return target


def download(repository: str, file: str, *, announce: bool = True) -> Path:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    hub = require_extra("huggingface_hub", "local")
    cached = hub.try_to_load_from_cache(repository, file)
    if isinstance(cached, str):
        return Path(cached)
    if announce:
        print(f"Downloading {repository}/{file} from huggingface.co. This happens once.", file=sys.stderr)
    try:
        return Path(hub.hf_hub_download(repository, file))
    except Exception as error:  # the hub's errors and those of its HTTP client share no root
        raise PerdureError(f"Could not download {repository}/{file}: {str(error).strip().splitlines()[0]}") from error


def _convert(repository: str, target: Path) -> None:
    require_extra("gguf", "local")
    from perdure.infra import convert

    checkpoint = convert.read_checkpoint(download(repository, "config.json"), download(repository, "tokenizer.json"))
    shards = _download_shards(repository)
    quantize = programs.program("llama", "llama-quantize")
    print(f"Converting {repository} for llama.cpp. This takes a minute or two, once.", file=sys.stderr)
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        wide = Path(scratch, "f16.gguf")
        small = Path(scratch, "q4.gguf")
        convert.convert(checkpoint, shards, wide)
        done = subprocess.run([quantize, wide, small, "Q4_0"], capture_output=True, text=True, errors="replace")
        if done.returncode:
            raise PerdureError(f"llama-quantize failed: {done.stderr[-500:]}")
        small.rename(target)


def _download_shards(repository: str) -> list[Path]:
    """A checkpoint's weights are in one file, or in several that an index lists."""
    try:
        index = download(repository, "model.safetensors.index.json", announce=False)
    except PerdureError:
        return [download(repository, "model.safetensors")]
    names = set(json.loads(index.read_bytes())["weight_map"].values())
    return [download(repository, name) for name in sorted(names)]
