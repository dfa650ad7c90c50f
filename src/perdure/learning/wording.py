"""Comparing texts by their words."""

import re
from bisect import bisect_left, bisect_right
from itertools import accumulate

from perdure.core.text import plain as plain
from perdure.core.text import squeeze as squeeze
from perdure.search.terms import stem

_WORD = re.compile(r"[^\W_]+")
# Scripts that put no spaces between words.
_UNSPACED = re.compile("[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]+")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])|\n+")
_FILLER = frozenset(
    """a an the and or but of to in on at by for with from as is are was were be been am it its this that these those
    i me my we our us you your he she his her they their them user s do does did has have had will would should can
    please very really just so also""".split()  # noqa: SIM905
)


def words(text: str) -> list[str]:
    """A text's words, made plain. Scripts without spaces are cut into overlapping pairs of characters."""
    return _WORD.findall(_UNSPACED.sub(_pairs, plain(text)))


def _pairs(run: re.Match[str]) -> str:
    characters = run.group()
    pairs = [characters[at : at + 2] for at in range(len(characters) - 1)]
    return f" {' '.join(pairs) or characters} "


def stems(text: str) -> list[str]:
    """The stems of the words that carry meaning, in order."""
    return [stem(word) for word in words(text) if word not in _FILLER]


def share(text: str, source: str) -> float:
    """How much of a text's meaning is also in the source, from 0 to 1."""
    own = set(stems(text))
    if not own:
        return 0
    return len(own.intersection(stems(source))) / len(own)


def likeness(one: str, other: str) -> float:
    """How much two texts say the same, from 0 to 1."""
    return min(share(one, other), share(other, one))


def quotes(text: str, quote: str) -> bool:
    """Whether the text holds the quote, give or take case, spacing and punctuation."""
    wanted = words(quote)
    return bool(wanted) and f" {' '.join(wanted)} " in f" {' '.join(words(text))} "


def sentences(text: str) -> list[str]:
    return [part.strip() for part in _SENTENCE_END.split(text) if part.strip()]


def quoted_range(parts: list[str], quote: str) -> range:
    """The consecutive parts that the quote's last occurrence touches, or an empty range."""
    spelled = ["".join(f"{word} " for word in words(part)) for part in parts]
    wanted = "".join(f"{word} " for word in words(quote))
    at = f" {''.join(spelled)}".rfind(f" {wanted}")
    if at < 0 or not wanted:
        return range(0)
    ends = list(accumulate(map(len, spelled)))
    return range(bisect_right(ends, at), bisect_left(ends, at + len(wanted)) + 1)
