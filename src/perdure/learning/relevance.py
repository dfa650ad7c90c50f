"""Which facts and skills bear on a request. Recalling the wrong thing does harm, so one common word is not enough."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from cachetools import TTLCache

from perdure.learning import wording
from perdure.store import lexemes
from perdure.store.database import Query

_LONGEST_TEXT = 8000
_SHORTEST_PART = 20
COMMON = """add also always answer ask call change check code command could create current day done error exit fail
    file find first get give go good help hello hi know last let like list look make many may much must name need never
    new next number ok one output please prefer project put read request right run say see set show something start
    take task tell text thank thing think time today tool try two use user using want way work would write yes"""


@dataclass(frozen=True)
class Request:
    """The lexemes of what the user asked."""

    words: frozenset[str]
    telling: frozenset[str]  # those of `words` that say what it is about
    common: frozenset[str]


# One message is looked up among the facts, and then among the skills.
_requests: TTLCache[str, Request] = TTLCache(100, ttl=10)


async def index(db: Query, *texts: str) -> list[list[str]]:
    """The lexemes of each text. Bare numbers are values, which say nothing about the subject."""
    return await lexemes.of(db, [_without_numbers(text) for text in texts])


def _without_numbers(text: str) -> str:
    return " ".join(word for word in wording.words(text[:_LONGEST_TEXT]) if not word.isdigit())


async def request(db: Query, text: str) -> Request:
    text = text[:_LONGEST_TEXT]
    if known := _requests.get(text):
        return known
    own, common = map(frozenset, await index(db, text, COMMON))
    _requests[text] = Request(own, own - common, common)
    return _requests[text]


def bears_on(asked: Request, phrase: Sequence[str]) -> bool:
    """Whether a phrase shares enough uncommon words with the request to be about the same thing."""
    own = set(phrase) - asked.common
    shared = len(own & asked.telling)
    fewer, more = sorted((len(own), len(asked.telling)))
    if shared == 0:
        return False
    if shared >= 2:
        return shared >= fewer * 0.3
    if fewer == 1:
        return True
    # One shared word is enough only between short texts. Each common word that they share allows longer ones.
    shared_common = len(set(phrase) & asked.words & asked.common)
    return fewer <= 2 + shared_common and more <= 8 + 2 * shared_common


def scores(asked: Request, candidates: Sequence[Sequence[str]]) -> list[float]:
    """Score each candidate. A word counts for more the fewer candidates have it, and less the longer its text is."""
    shared = [asked.words & set(each) for each in candidates]
    spread = Counter(word for each in shared for word in each)

    def weight(word: str) -> float:
        rarity = math.log(2 + len(candidates) / spread[word])
        if word in asked.common:
            return 0.3 * rarity
        return rarity

    return [sum(map(weight, found)) / math.log(8 + len(whole)) for found, whole in zip(shared, candidates, strict=True)]


def with_parts(text: str) -> list[str]:
    """Several sentences blur in one vector, so the first and the last ones are also looked up by themselves."""
    sentences = [each for each in wording.sentences(text[:_LONGEST_TEXT]) if len(each) >= _SHORTEST_PART]
    if len(sentences) < 2:
        return [text]
    return list(dict.fromkeys([text, *sentences[:2], *sentences[-2:]]))


def fused(by_words: Mapping[int, float], nearness: Mapping[int, float]) -> dict[int, float]:
    """The best match by words counts as much as being related in meaning."""
    best = max(by_words.values(), default=0) or 1
    return {key: by_words.get(key, 0) / best + nearness.get(key, 0) for key in {*by_words, *nearness}}
