"""Scores messages by their own words, and by their neighbours, session, speaker and date."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass

from perdure.store.database import Row

Place = tuple[str, int]
# What a term counts for when it stands not in a message but this far from it. An answer follows its question.
NEIGHBOURS = {-2: 0.4, -1: 0.7, 1: 0.4, 2: 0.25}
_SESSION = 0.5
_SPEAKER = 0.7
_DATE = 1.0
_LENGTH = 0.15
_TYPICAL_LENGTH = 30
_SUBSTANCE = 0.2
_TOOL_OUTPUT = 0.8


@dataclass(frozen=True)
class Term:
    text: str
    frequency: int
    weight: float  # its rarity, lowered where it is a guess at what was meant


def rarity(frequency: int, total: int) -> float:
    return math.log(1 + (total - frequency + 0.5) / (frequency + 0.5))


def score(terms: list[Term], rows: dict[Place, Row]) -> dict[Place, float]:
    """A score for each row that matches at least one term itself."""
    weights = {number: term.weight for number, term in enumerate(terms, 1)}
    speakers = {number for number, term in enumerate(terms, 1) if term.text[0] == "@"}
    dates = {number for number, term in enumerate(terms, 1) if term.text[0] == "#"}
    words = {place: set(row["matched"]) - speakers - dates for place, row in rows.items()}
    counts: defaultdict[str, Counter[int]] = defaultdict(Counter)
    for (session, _), matched in words.items():
        counts[session].update(matched)
    of_session = {s: sum(weights[n] * count / (count + 1) for n, count in found.items()) for s, found in counts.items()}
    scores = {}
    for place, row in rows.items():
        if not row["matched"]:
            continue
        session, position = place
        # As in BM25, a match counts for less in a long message.
        shares = dict.fromkeys(
            words[place], 1 / (1 + _LENGTH * max(0, math.log(1 + row["length"] / (2 * _TYPICAL_LENGTH))))
        )
        for distance, share in NEIGHBOURS.items():
            for number in words.get((session, position + distance), ()):
                shares[number] = max(shares.get(number, 0), share)
        total = sum(weights[number] * share for number, share in shares.items()) + _SESSION * of_session[session]
        total += _DATE * sum(weights[number] for number in dates.intersection(row["matched"]))
        if speakers.intersection(row["matched"]):
            total = (total + 0.01) * (1 + _SPEAKER)
        # A few words, such as "thanks!", are seldom what is looked for.
        substance = min(1, (row["length"] + 1) / (1.5 * _TYPICAL_LENGTH)) ** _SUBSTANCE if len(terms) > 2 else 1
        scores[place] = total * substance * (_TOOL_OUTPUT if row["role"] == "tool" else 1)
    return scores
