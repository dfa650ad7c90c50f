"""Scores messages by their own words and meaning, and by their neighbours, session, speaker and date."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

from perdure.store.search_index import Candidate

MessageKey = tuple[str, int]
# What a term counts for when it stands not in a message but this far from it. An answer follows its question.
NEIGHBOURS = {-1: 0.7, -2: 0.4, 1: 0.4, 2: 0.25}  # the greatest first
_SESSION = 0.3
_SPEAKER = 0.7
_DATE = 1.0
_LENGTH = 0.05
_TYPICAL_LENGTH = 30
_SUBSTANCE = 0.2
_TOOL_OUTPUT = 0.8
_MEANING = 7.0
_MEANING_BESIDE = 0.4
_MEANING_IN_SESSION = 0.5
_MOST_NEAR = 60
# Multiples of the threshold for related texts.
_NOISE = 0.5
RELATED = 0.9  # enough for a hit that shares no word with the query


@dataclass(frozen=True)
class Term:
    text: str
    frequency: int
    weight: float  # its rarity, lowered where it is a guess at what was meant


def rarity(frequency: int, total: int) -> float:
    return math.log(1 + (total - frequency + 0.5) / (frequency + 0.5))


def standing_out(nearness: dict[int, float]) -> dict[int, float]:
    """By how much the nearest messages stand out: from unrelated texts, and from the rest of the history."""
    ranked = sorted(nearness.values(), reverse=True)
    floor = max([_NOISE, *ranked[_MOST_NEAR : _MOST_NEAR + 1]])
    return {message: value - floor for message, value in nearness.items() if value > floor}


def score(
    terms: list[Term], near: dict[int, float], rows: dict[MessageKey, Candidate], places: Iterable[MessageKey]
) -> dict[MessageKey, float]:
    """A score for each of `places`. A set of terms is a number, with bit n for term n."""
    speakers, dates = (sum(1 << n for n, term in enumerate(terms) if term.text[0] == mark) for mark in "@#")
    words = {place: row.matched & ~(speakers | dates) for place, row in rows.items()}

    @cache
    def members(matched: int) -> list[int]:
        return [n for n in range(len(terms)) if matched >> n & 1]

    @cache
    def weight(matched: int) -> float:
        return sum(terms[n].weight for n in members(matched))

    in_session: defaultdict[str, list[int]] = defaultdict(list)
    for (session, _), matched in words.items():
        in_session[session] += members(matched)

    @cache
    def of_session(session: str) -> float:
        found = in_session[session]
        return sum(terms[n].weight * (1 - 1 / (found.count(n) + 1)) for n in set(found))

    meanings = {place: near.get(row.message_id, 0) for place, row in rows.items()}
    nearest: defaultdict[str, float] = defaultdict(float)
    for (session, _), value in meanings.items():
        nearest[session] = max(nearest[session], value)

    scores = {}
    for place in places:
        session, position = place
        row = rows[place]
        counted = words[place]
        # As in BM25, a match counts for less in a long message.
        total = weight(counted) / (1 + _LENGTH * math.log(1 + row.length / (2 * _TYPICAL_LENGTH)))
        for distance, share in NEIGHBOURS.items():
            if further := words.get((session, position + distance), 0) & ~counted:
                total += share * weight(further)
                counted |= further
        beside = (share * meanings.get((session, position + distance), 0) for distance, share in NEIGHBOURS.items())
        total += _MEANING * (meanings[place] + _MEANING_BESIDE * sum(beside) + _MEANING_IN_SESSION * nearest[session])
        total += _SESSION * of_session(session) + _DATE * weight(row.matched & dates)
        if row.matched & speakers:
            total = (total + 0.01) * (1 + _SPEAKER)
        # A few words, such as "thanks!", are seldom what is looked for.
        substance = min(1, (row.length + 1) / (1.5 * _TYPICAL_LENGTH)) ** _SUBSTANCE if len(terms) > 2 else 1
        scores[place] = total * substance * (_TOOL_OUTPUT if row.role == "tool" else 1)
    return scores
