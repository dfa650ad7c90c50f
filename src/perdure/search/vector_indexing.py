"""Makes the vectors that wait. Rows are the queue, so the work resumes wherever it was stopped."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from weakref import WeakValueDictionary

from perdure.core.settings.embeddings import EmbeddingSettings
from perdure.runtime.process import Runtime
from perdure.schemas.search import IndexProgress
from perdure.search import embeddings, indexing, language
from perdure.search.vectors import packed, signs
from perdure.store import search_index, vectors
from perdure.store.vectors import KINDS, Index, Kind, Made

BATCH = 32
_RUN_SECONDS = 600  # of one workflow. The next takes up a change of the settings
_STEP_SECONDS = 1


@dataclass(frozen=True)
class OpenIndex:
    """An owner's index, with the model that fills it."""

    row: Index
    model: EmbeddingSettings


class _Locks:
    """One batch at a time for an index, or a request and the background would embed the same texts."""

    def __init__(self, runtime: Runtime) -> None:
        self._locks: WeakValueDictionary[int, asyncio.Lock] = WeakValueDictionary()

    def of(self, index: Index) -> asyncio.Lock:
        return self._locks.setdefault(index.id, asyncio.Lock())


async def open_indexes(runtime: Runtime, owner: str, for_other_languages: bool = False) -> list[OpenIndex]:
    """The main model's first. The model for other languages has an index only once the owner has needed it."""
    models = embeddings.configured(runtime)
    if not models:
        return []
    known = {row.model: row for row in await vectors.indexes_of(runtime.db, owner)}
    opened = []
    for model in models:
        name = embeddings.stored_name(runtime, model)
        if name in known:
            opened.append(OpenIndex(known[name], model))
        elif model == models[0] or for_other_languages:
            opened.append(OpenIndex(await vectors.add_index(runtime.db, owner, name), model))
    return opened


async def embed_batch(runtime: Runtime, index: OpenIndex, kind: Kind) -> int:
    """Returns how many texts it embedded: none if none waits, or if the model is not at hand."""
    async with runtime.shared(_Locks).of(index.row):
        rows = await vectors.waiting(runtime.db, index.row, kind, BATCH, embeddings.MOST_CHARACTERS)
        embedded = rows and await embeddings.embed_with(runtime, index.model, [row.text for row in rows])
        if not embedded:
            return 0
        made = [
            Made(row.id, language.is_english(row.text), signs(vector), packed(vector))
            for row, vector in zip(rows, embedded.vectors, strict=True)
        ]
        if not all(each.is_english for each in made):
            await open_indexes(runtime, index.row.owner, for_other_languages=True)
        await vectors.put(runtime.db, made)
    return len(made)


async def _embed_next(runtime: Runtime, index: OpenIndex, kinds: Sequence[Kind]) -> int:
    for kind in kinds:
        if count := await embed_batch(runtime, index, kind):
            return count
    return 0


async def _behind(runtime: Runtime) -> list[OpenIndex]:
    """Those whose model is at hand. Asking starts the download of one that is needed."""
    configured = embeddings.configured(runtime)
    if not configured:
        return []
    embeddings.is_at_hand(runtime, configured[0])
    models = {embeddings.stored_name(runtime, model): model for model in configured}
    behind = [OpenIndex(row, models[row.model]) for row in await vectors.indexes_behind(runtime.db, [*models])]
    return [index for index in behind if embeddings.is_at_hand(runtime, index.model)]


async def any_due(runtime: Runtime) -> bool:
    return bool(await _behind(runtime))


async def catch_up_all(runtime: Runtime) -> int:
    """A batch for each index in turn, so that one owner's import holds up no other."""
    clock = asyncio.get_running_loop().time
    end = clock() + _RUN_SECONDS
    total = 0
    while clock() < end:
        before = total
        for index in await _behind(runtime):
            await vectors.settle(runtime.db, index.row)
            total += await _embed_next(runtime, index, KINDS)
        if total == before:
            break
    return total


async def advance(runtime: Runtime, owner: str, with_messages: bool) -> IndexProgress:
    """About a second's work for someone who waits for it, and what is left."""
    db = runtime.db
    kinds = [kind for kind in KINDS if with_messages or kind != "message"]
    clock = asyncio.get_running_loop().time
    end = clock() + _STEP_SECONDS
    indexes = await open_indexes(runtime, owner)
    while with_messages and clock() < end and await search_index.is_behind(db, owner):
        await indexing.index_batch(db, owner)
    for index in indexes:
        while clock() < end and await _embed_next(runtime, index, kinds):
            pass

    progress = await _progress(runtime, owner, kinds)
    if progress.downloading:
        await asyncio.sleep(max(0, end - clock()))
    return progress


async def _progress(runtime: Runtime, owner: str, kinds: Sequence[Kind]) -> IndexProgress:
    by_words = await search_index.count_backlog(runtime.db, owner) if "message" in kinds else 0
    by_meaning = 0
    downloading = None
    is_missing = False
    for index in await open_indexes(runtime, owner):
        waiting = sum([await vectors.count_waiting(runtime.db, index.row, kind) for kind in kinds])
        if not waiting or embeddings.is_at_hand(runtime, index.model):
            by_meaning += waiting
        elif embeddings.is_first_download(runtime, index.model):
            by_meaning += waiting
            downloading = index.model.model
        else:
            is_missing = True
    return IndexProgress(by_words=by_words, by_meaning=by_meaning, downloading=downloading, is_model_missing=is_missing)


async def remove_unused(runtime: Runtime) -> None:
    in_use = [embeddings.stored_name(runtime, model) for model in embeddings.configured(runtime)]
    await vectors.remove_unused(runtime.db, in_use)
