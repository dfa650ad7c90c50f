"""Which facts and skills bear on a request. Recalling the wrong thing does harm, so one common word is not enough."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from perdure.learning import wording
from perdure.store import lexemes
from perdure.store.database import Query

_LONGEST_TEXT = 8000
COMMON = """add also always answer ask call change check code command could create current day done error exit fail
    file find first get give go good help hello hi know last let like list look make many may much must name need never
    new next number ok one output please prefer project put read request right run say see set show something start
    take task tell text thank thing think time today tool try two use user using want way work would write yes"""


@dataclass(frozen=True)
class Request:
    words: frozenset[str]
    telling: frozenset[str]  # those of `words` that say what it is about
    common: frozenset[str]


async def index(db: Query, *texts: str) -> list[list[str]]:
    """The lexemes of each text. Bare numbers are values, which say nothing about the subject."""
    kept = [[word for word in wording.words(text[:_LONGEST_TEXT]) if not word.isdigit()] for text in texts]
    return await lexemes.of(db, [" ".join(each) for each in kept])


async def request(db: Query, text: str) -> Request:
    own, common = map(frozenset, await index(db, text, COMMON))
    return Request(own, own - common, common)


def bears_on(asked: Request, phrase: Sequence[str]) -> bool:
    own = set(phrase) - asked.common
    shared = len(own & asked.telling)
    also = len(set(phrase) & asked.words & asked.common)
    if shared >= 2:
        return shared >= min(len(own), len(asked.telling)) * 0.3
    fewer, more = sorted((len(own), len(asked.telling)))
    return shared == 1 and (fewer == 1 or (fewer <= 2 + also and more <= 8 + 2 * also))


def scores(asked: Request, candidates: Sequence[Sequence[str]]) -> list[float]:
    """A word counts for more the fewer candidates have it, and for less the longer its text is."""
    shared = [asked.words & set(each) for each in candidates]
    spread = Counter(word for each in shared for word in each)

    def weight(word: str) -> float:
        return (0.3 if word in asked.common else 1) * math.log(2 + len(candidates) / spread[word])

    return [sum(map(weight, found)) / math.log(8 + len(whole)) for found, whole in zip(shared, candidates, strict=True)]
