"""Texts as vectors, from the home's embedding model. Where there is none at hand, callers go by words alone.

embedded = await embed(runtime, [first, second])
if embedded and cosine(*embedded.vectors) >= embedded.thresholds.nearly_same: ...
"""

import asyncio
import logging
import sys
import time
from array import array
from collections.abc import Sequence
from dataclasses import dataclass, field

from perdure.core import embedding_failure
from perdure.core.errors import UnavailableError
from perdure.core.settings.embeddings import EmbeddingSettings
from perdure.core.text import storable
from perdure.infra.embedder import files
from perdure.infra.embedder.protocol import Encode
from perdure.runtime.process import Runtime
from perdure.search import calibration, language
from perdure.search.calibration import Calibration, Thresholds
from perdure.search.embedder import Embedder, settings_of
from perdure.search.endpoint import Endpoint
from perdure.search.vectors import Vector, centred, cosine, unit

__all__ = ["Embedded", "Vector", "cosine", "embed", "embed_with"]

log = logging.getLogger(__name__)

MOST_CHARACTERS = 1000  # that are read of a text
_LOCAL_BATCH = 8  # few, since a turn's request waits for the batch before it
_ENDPOINT_BATCH = 32
_FIRST_PAUSE_SECONDS = 30
_LONGEST_PAUSE_SECONDS = 1800
_DOWNLOAD_SECONDS = 7200


@dataclass(frozen=True)
class Embedded:
    vectors: list[Vector]  # one for each text
    thresholds: Thresholds  # of the model that made them


@dataclass
class _State:
    """What this worker knows of one model."""

    calibration: Calibration | None = None
    calibrating: asyncio.Lock = field(default_factory=asyncio.Lock)
    download: asyncio.Task[None] | None = None
    failures: int = 0  # in a row
    paused_until: float = 0


class _Models:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._states: dict[EmbeddingSettings, _State] = {}

    def state(self, settings: EmbeddingSettings) -> _State:
        return self._states.setdefault(settings, _State())

    def is_at_hand(self, settings: EmbeddingSettings) -> bool:
        state = self.state(settings)
        if time.monotonic() < state.paused_until:
            return False
        if not files.needs_download(settings):
            return True
        if not state.download or state.download.done():
            state.download = asyncio.create_task(self._download(settings))
        return False

    def fail(self, settings: EmbeddingSettings, reason: str) -> None:
        state = self.state(settings)
        if time.monotonic() < state.paused_until:
            return
        pause = min(_LONGEST_PAUSE_SECONDS, _FIRST_PAUSE_SECONDS * 2**state.failures)
        state.paused_until = time.monotonic() + pause
        state.failures += 1
        log.warning("For %d s, recall goes by words alone. %s", pause, reason)
        embedding_failure.record(self._runtime.home, settings.label, self._runtime.secrets.redact(reason))

    async def _download(self, settings: EmbeddingSettings) -> None:
        log.info(files.announcement(settings.model))
        try:
            await _fetch(settings.model)
        except (UnavailableError, OSError) as error:
            self.fail(settings, str(error) or f"The download of {settings.model} did not finish.")
        else:
            embedding_failure.clear(self._runtime.home, settings.label)

    async def embed(self, settings: EmbeddingSettings, texts: list[str]) -> Embedded:
        state = self.state(settings)
        raw = await self._encode(settings, texts)
        async with state.calibrating:
            if not state.calibration:
                sample = await self._encode(settings, calibration.SENTENCES)
                _require_one_size(sample)
                state.calibration = await asyncio.to_thread(calibration.calibrate, sample)
                embedding_failure.clear(self._runtime.home, settings.label)
        _require_one_size([state.calibration.centre, *raw])
        if state.failures:
            state.failures = 0
            embedding_failure.clear(self._runtime.home, settings.label)
        measured = state.calibration.thresholds
        return Embedded(
            [centred(vector, state.calibration.centre) for vector in raw],
            Thresholds(settings.related or measured.related, settings.nearly_same or measured.nearly_same),
        )

    async def _encode(self, settings: EmbeddingSettings, texts: list[str]) -> list[Vector]:
        vectors: list[Vector] = []
        size = _ENDPOINT_BATCH if settings.base_url else _LOCAL_BATCH
        for start in range(0, len(texts), size):
            batch = texts[start : start + size]
            if settings.base_url:
                vectors += map(unit, await self._runtime.shared(Endpoint).encode(settings, batch))
            else:
                encoded = await self._runtime.shared(Embedder).ask(Encode(files.folder_of(settings.model), batch))
                vectors += [unit(array("f", each)) for each in encoded]
        return vectors

    async def aclose(self) -> None:
        downloads = [state.download for state in self._states.values() if state.download]
        for download in downloads:
            download.cancel()
        await asyncio.gather(*downloads, return_exceptions=True)


def _require_one_size(vectors: Sequence[Vector]) -> None:
    if len(set(map(len, vectors))) > 1:
        raise UnavailableError("The model's vectors differ in size. If it was replaced, give the new one another name.")


async def _fetch(name: str) -> None:
    """In a process of its own, since converting a checkpoint takes far more memory than running it."""
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", "perdure.infra.embedder.files", name),
        stdin=asyncio.subprocess.DEVNULL,
        stderr=asyncio.subprocess.PIPE,
    )
    try:
        async with asyncio.timeout(_DOWNLOAD_SECONDS):
            _, printed = await process.communicate()
    finally:
        if process.returncode is None:
            process.kill()
    if process.returncode:
        raise UnavailableError(printed.decode(errors="replace").strip().rpartition("\n")[2])


def configured(runtime: Runtime) -> list[EmbeddingSettings]:
    """The main model, and then any for other languages."""
    return settings_of(runtime).models


def stored_name(runtime: Runtime, model: EmbeddingSettings) -> str:
    """The name under which the model's vectors are stored."""
    return runtime.secrets.redact(f"{model.label} {calibration.VERSION}")


def is_at_hand(runtime: Runtime, model: EmbeddingSettings) -> bool:
    """Asking starts the model's download, if that is due."""
    return runtime.shared(_Models).is_at_hand(model)


def is_first_download(runtime: Runtime, model: EmbeddingSettings) -> bool:
    """Only that one is worth waiting for. On a machine without a network, each later one fails as well."""
    state = runtime.shared(_Models).state(model)
    return bool(state.download) and not state.failures


async def embed(runtime: Runtime, texts: Sequence[str]) -> Embedded | None:
    """With the model that can read all of the texts."""
    models = configured(runtime)
    if not models:
        return None
    return await embed_with(runtime, models[0] if all(map(language.is_english, texts)) else models[-1], texts)


async def embed_with(runtime: Runtime, model: EmbeddingSettings, texts: Sequence[str]) -> Embedded | None:
    """It waits for the model to load, but not for its download, and raises nothing."""
    models = runtime.shared(_Models)
    if not texts or not models.is_at_hand(model):
        return None
    try:
        return await models.embed(model, [_prepared(runtime, text) for text in texts])
    except UnavailableError as error:
        models.fail(model, str(error))
        return None


def _prepared(runtime: Runtime, text: str) -> str:
    redacted = runtime.secrets.redact(storable(text[: 10 * MOST_CHARACTERS]))
    return redacted.strip()[:MOST_CHARACTERS] or "."  # endpoints refuse an empty text
