"""Finds an embedding model's folder, or makes it from a checkpoint: `python -m perdure.infra.embedder.files NAME`."""

import os
import shutil
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from pydantic import ValidationError

from perdure.core.errors import PerdureError, UsageError
from perdure.core.settings import describe
from perdure.core.settings.embeddings import EmbeddingSettings
from perdure.core.text import one_line
from perdure.infra import programs
from perdure.infra.embedder.layout import GRAPH, POOLING, TOKENIZER


def is_own_folder(name: str) -> bool:
    return name.startswith(("/", "~"))


def folder_of(name: str) -> Path:
    """`name` is a folder's path, or OWNER/REPO on the hub."""
    if is_own_folder(name):
        return Path(name).expanduser()
    return programs.cache() / "embeddings" / name.replace("/", "--")


def needs_download(settings: EmbeddingSettings) -> bool:
    if not settings.is_on or settings.base_url or is_own_folder(settings.model):
        return False
    return not os.path.isdir(folder_of(settings.model))


def announcement(name: str, later: Sequence[str] = ()) -> str:
    text = f"Downloading {name} from huggingface.co, for recall by meaning. This happens once, in the background."
    return " ".join([text, *(f"The first text that is not in English also brings {each}." for each in later)])


def fetch(name: str) -> None:
    """The folder appears whole or not at all. Of several homes at once, one does the work."""
    folder = folder_of(name)
    with programs.world_readable():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with programs.locked(folder.with_name(f"{folder.name}.lock")):
            if folder.is_dir():
                return
            downloads = folder.with_name(f"{folder.name}.downloads")  # kept after a failure, for the next attempt
            downloads.mkdir(exist_ok=True)
            _convert(name, downloads, folder)
            shutil.rmtree(downloads)


def _download(repository: str, file: str, downloads: Path) -> Path:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ["HF_HUB_DISABLE_PROGRESS_BARS"] = "1"
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(repository, file, cache_dir=downloads))
    except Exception as error:  # the hub's errors and those of its HTTP client share no root
        raise PerdureError(f"Could not download {repository}/{file}: {one_line(str(error), 160)}") from error


def _convert(repository: str, downloads: Path, folder: Path) -> None:
    config = _download(repository, "config.json", downloads)
    from perdure.infra.embedder import graph

    try:
        architecture = graph.Architecture.model_validate_json(config.read_bytes())
    except ValidationError as error:
        advice = "Name a folder that holds its ONNX export, or serve it behind embeddings.base_url."
        raise UsageError(f"{repository} cannot be converted ({describe(error)}). {advice}") from error
    made = Path(tempfile.mkdtemp(dir=downloads), "model")
    for name in (TOKENIZER, POOLING):
        (made / name).parent.mkdir(exist_ok=True)
        shutil.copyfile(_download(repository, name, downloads), made / name)
    graph.build(architecture, _download(repository, "model.safetensors", downloads), made / GRAPH)
    for path in made.glob(f"{GRAPH}*"):
        path.chmod(0o644)
    made.rename(folder)


if __name__ == "__main__":
    os.nice(5)
    try:
        fetch(sys.argv[1])
    except (PerdureError, OSError) as failure:
        sys.exit(str(failure))
