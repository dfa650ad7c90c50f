"""Finds the facts, skills and messages that are near a text in meaning. With no model at hand, none is."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial

from perdure.runtime.process import Runtime
from perdure.search import embeddings, language, vector_indexing
from perdure.search.shortlists import Shortlists
from perdure.search.vector_indexing import OpenIndex
from perdure.search.vectors import cosine_with_packed, signs
from perdure.store import vectors
from perdure.store.search_index import Filters
from perdure.store.vectors import Candidate, Kind, Probe

# By id. It is a multiple of the model's threshold for related texts, so that it means the same with any model.
Nearness = dict[int, float]
_Find = Callable[[Probe], Awaitable[list[Candidate]]]

# What is embedded before the look. A longer backlog is the background's, and words find it meanwhile.
_MOST_WAITING: dict[Kind, int] = {"fact": 300, "skill": 300, "message": 50}


async def of_facts(runtime: Runtime, owner: str, texts: Sequence[str], directory: str | None) -> Nearness:
    return await _nearness(runtime, owner, texts, "fact", partial(vectors.facts_near, runtime.db, directory=directory))


async def of_skills(runtime: Runtime, owner: str, texts: Sequence[str], places: Sequence[str]) -> Nearness:
    return await _nearness(runtime, owner, texts, "skill", partial(vectors.skills_near, runtime.db, places=places))


async def of_messages(runtime: Runtime, owner: str, text: str, filters: Filters) -> Nearness:
    async def find(probe: Probe) -> list[Candidate]:
        shortlist = None
        if not filters.are_narrow:
            shortlist = await runtime.shared(Shortlists).near(owner, probe)
        return await vectors.messages_near(runtime.db, probe, owner, filters, shortlist)

    return await _nearness(runtime, owner, [text], "message", find)


async def _nearness(runtime: Runtime, owner: str, texts: Sequence[str], kind: Kind, find: _Find) -> Nearness:
    """To the nearest of `texts`, which are a text and perhaps its parts.

    An English model puts all foreign texts close together. So where there are two models, the English one compares
    English with English, and the other one the rest.
    """
    if not texts[0].strip():
        return {}
    is_english = language.is_english(texts[0])
    indexes = await vector_indexing.open_indexes(runtime, owner, for_other_languages=not is_english)
    looks: list[tuple[OpenIndex, bool | None]]
    if len(embeddings.configured(runtime)) < 2:
        looks = [(index, None) for index in indexes]
    elif is_english:
        looks = list(zip(indexes, (True, False), strict=False))
    else:
        looks = [(index, None) for index in indexes[1:]]

    found: Nearness = {}
    for index, among_english in looks:
        if not await _is_ready(runtime, index, kind):
            continue
        embedded = await embeddings.embed_with(runtime, index.model, texts)
        if not embedded:
            continue
        for vector in embedded.vectors:
            for candidate in await find(Probe(index.row.id, signs(vector), among_english)):
                nearness = cosine_with_packed(vector, candidate.vector) / embedded.thresholds.related
                found[candidate.subject] = max(nearness, found.get(candidate.subject, 0))
    return found


async def _is_ready(runtime: Runtime, index: OpenIndex, kind: Kind) -> bool:
    """An empty index is not, which spares loading the model."""
    if not embeddings.is_at_hand(runtime, index.model) or await vectors.is_empty(runtime.db, index.row, kind):
        return False
    waiting = await vectors.count_waiting(runtime.db, index.row, kind, _MOST_WAITING[kind] + 1)
    if waiting <= _MOST_WAITING[kind]:
        for _ in range(0, waiting, vector_indexing.BATCH):
            await vector_indexing.embed_batch(runtime, index, kind)
    return True
