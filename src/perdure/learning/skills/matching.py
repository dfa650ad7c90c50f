"""Which skills fit a request, by its words and by its meaning."""

from collections.abc import Sequence
from dataclasses import dataclass

from perdure.learning import relevance
from perdure.learning.skills import library
from perdure.runtime.process import Runtime
from perdure.search import meaning
from perdure.store import skills
from perdure.store.database import Query
from perdure.store.skill_records import SkillRecord

# Multiples of the threshold for related texts.
_FITS = 1.5
_RELATED = 1
_MAY_FIT = 0.75
_MAY_FIT_BESIDE_A_RELATED_ONE = 0.5  # the request is then a task of the library's kind, and no small talk
_FOR_A_SHARED_WORD = 0.3
_SHORTEST_CLIPPING = 4  # letters, as in "prod", "repo" and "auth"
_SHARE_OF_BEST = 0.6
_MOST_POSSIBLE = 10


@dataclass(frozen=True)
class Matches:
    """Best first. A wrong skill misleads and is long, so only one that fits is shown in full."""

    fitting: list[SkillRecord]
    possible: list[SkillRecord]


async def for_request(runtime: Runtime, owner: str, text: str, places: Sequence[str], most: int) -> Matches:
    by_words = await _word_scores(runtime.db, owner, text, places, loosely=False)
    nearness = await meaning.of_skills(runtime, owner, relevance.with_parts(text), places)
    fused = relevance.fused(by_words, nearness)
    bar = max(fused.values(), default=0) * _SHARE_OF_BEST
    ranked = _ranked(fused, [*by_words, *(key for key in nearness if nearness[key] >= _FITS)])
    fits = [key for key in ranked if fused[key] >= bar]
    fitting = await _rows(runtime.db, owner, fits[:most], places)
    rest = [key for key in await _that_may_fit(runtime.db, text, nearness, fused) if key not in fits[:most]]
    possible = await _rows(runtime.db, owner, rest[:_MOST_POSSIBLE], places)
    return Matches(fitting, [row for row in possible if row not in fitting])


async def for_failure(db: Query, owner: str, output: str, places: Sequence[str]) -> list[SkillRecord]:
    """At most one, and by words alone, since one error's meaning is much like another's."""
    scores = await _word_scores(db, owner, output, places, loosely=False)
    return await _rows(db, owner, _ranked(scores, [*scores])[:1], places)


async def search(runtime: Runtime, owner: str, query: str, places: Sequence[str], most: int) -> list[SkillRecord]:
    """All that share a word with the query or may fit it, best first."""
    by_words = await _word_scores(runtime.db, owner, query, places, loosely=True)
    nearness = await meaning.of_skills(runtime, owner, [query], places)
    found = [*by_words, *(key for key in nearness if nearness[key] >= _MAY_FIT)]
    return await _rows(runtime.db, owner, _ranked(relevance.fused(by_words, nearness), found)[:most], places)


async def _that_may_fit(db: Query, text: str, nearness: meaning.Nearness, fused: dict[int, float]) -> list[int]:
    """Best first. One shared word proves nothing by itself, but decides among skills that are about as near."""
    bar = _MAY_FIT
    if max(nearness.values(), default=0) >= _RELATED:
        bar = _MAY_FIT_BESIDE_A_RELATED_ONE
    near = [key for key in nearness if nearness[key] + _FOR_A_SHARED_WORD >= bar]
    if not near:
        return []
    words = (await relevance.request(db, text)).telling
    beginnings = [word for word in words if len(word) >= _SHORTEST_CLIPPING]
    sharing = await skills.with_a_word(db, near, [*words], beginnings)
    raised = {key: fused[key] + _FOR_A_SHARED_WORD for key in sharing}
    return _ranked(fused | raised, [*sharing, *(key for key in near if nearness[key] >= bar)])


def _ranked(scores: dict[int, float], skill_ids: list[int]) -> list[int]:
    return sorted(dict.fromkeys(skill_ids), key=lambda key: -scores[key])


async def _word_scores(db: Query, owner: str, text: str, places: Sequence[str], loosely: bool) -> dict[int, float]:
    """By the skill's id."""
    asked = await relevance.request(db, text)
    rows = await skills.sharing_words(db, owner, [*(asked.words if loosely else asked.telling)], places)
    overall = relevance.scores(asked, [[*{word for phrase in row.phrases for word in phrase}] for row in rows])
    scored = {}
    for row, score in zip(rows, overall, strict=True):
        name, *phrases = row.phrases
        named = bool(name) and {*name} <= asked.words and bool({*name} & asked.telling)
        if loosely or named or any(relevance.bears_on(asked, phrase) for phrase in phrases):
            nearest = max(len({*phrase} & asked.words) / len({*phrase} | asked.words) for phrase in row.phrases)
            scored[row.id] = score * (1 + named + 2 * nearest)
    return scored


async def _rows(db: Query, owner: str, skill_ids: list[int], places: Sequence[str]) -> list[SkillRecord]:
    """A skill that another of its name hides stands for that one."""
    if not skill_ids:
        return []
    names = await skills.names_of(db, skill_ids)
    found = [await skills.named(db, owner, name, places) for name in dict.fromkeys(names)]
    return [row for row in found if row and row.state in library.USABLE]
