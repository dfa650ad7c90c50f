"""Turns text into index terms.

A plain term is a stem, or one or two CJK characters. "=" marks a literal with its punctuation, such as a path or a
flag; "@" a speaker; "#" a date. Stored terms must keep matching: a change here needs a migration that indexes again.
"""

import re
import threading
import unicodedata
from collections.abc import Iterator
from datetime import datetime
from functools import lru_cache

import Stemmer

_LONGEST = 60
_CJK = "\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7af\u0e00-\u0e7f"  # and Thai, which has no spaces either
_PIECES = re.compile(
    rf"[{_CJK}]+|[\u2600-\u27bf\U0001f300-\U0001faff]|[^\s{_CJK}\u3000-\u303f\u2600-\u27bf\U0001f300-\U0001faff]+"
)
_UNSPACED = re.compile(f"[{_CJK}]")
_WORD = re.compile(r"[^\W_]+")
_HUMPS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_LITERAL = re.compile(r"[\w#$%&*+./:@\\^|~'<>!-]+")
_ACCENTS = re.compile("[\u0300-\u036f]")
_PLAIN = str.maketrans({"’": "'", "ø": "o", "Ø": "O", "ł": "l", "Ł": "L", "đ": "d", "æ": "ae", "œ": "oe", "ı": "i"})
_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_MONTH = "|".join(_MONTHS)
_WRITTEN_DATE = re.compile(
    rf"\b(?:(\d\d?)(?:st|nd|rd|th)? (?:of )?)?({_MONTH})\b(?: (\d\d?)(?:st|nd|rd|th)?\b)?,? ?(\d{{4}})?"
)
_IRREGULAR = """
    begin began begun, break broke broken, bring brought, build built, buy bought, catch caught, child children,
    choose chose chosen, come came, draw drew drawn, drive drove driven, eat ate eaten, fall fell fallen, feel felt,
    find found, fly flew flown, forget forgot forgotten, get got gotten, give gave given, go went gone,
    grow grew grown, hear heard, hold held, keep kept, know knew known, lose lost, make made, man men, meet met,
    pay paid, person people, ride rode ridden, run ran, say said, see saw seen, sell sold, send sent,
    sing sang sung, sleep slept, speak spoke spoken, spend spent, swim swam, take took taken, teach taught,
    tell told, think thought, win won, woman women, write wrote written"""
_BASE_FORMS = {form: forms.split()[0] for forms in _IRREGULAR.split(",") for form in forms.split()[1:]}
STOP_WORDS = frozenset(
    """a about after all also am an and any are as at be been before being both but by can could d did do does doing
    during for from had has have he her hers him his how i if in into is it its ll m many me much my of on or our re s
    she should so some t than that the their them then there these they this those to us ve was we were what when where
    which while who whom whose why will with would you your""".split()  # noqa: SIM905
)
_stemmers = threading.local()  # a stemmer may be used by one thread only


@lru_cache(maxsize=100_000)
def stem(word: str) -> str:
    if not hasattr(_stemmers, "english"):
        _stemmers.english = Stemmer.Stemmer("english")
    return str(_stemmers.english.stemWord(_BASE_FORMS.get(word, word)))


def fold(text: str) -> str:
    """A text without accents, and with compatibility forms such as full-width letters made plain."""
    if text.isascii():
        return text
    decomposed = unicodedata.normalize("NFKD", text)
    unaccented = _ACCENTS.sub("", decomposed)
    return unicodedata.normalize("NFC", unaccented).translate(_PLAIN)


def analyse(text: str, query: bool = False) -> Iterator[tuple[str, str]]:
    """Each term with the word that it came from, or "" where it is no word."""
    for piece in _PIECES.findall(fold(text)):
        if piece.isascii() and piece.isalpha() and piece[1:].islower():
            word = piece.lower()[:_LONGEST]
            yield stem(word), word
        elif _UNSPACED.match(piece):
            for term in _unspaced_terms(piece, query):
                yield term, ""
        else:
            yield from _compound(piece, query)


def _unspaced_terms(piece: str, query: bool) -> list[str]:
    """Overlapping pairs of characters. Single ones are indexed too, for a query of one character."""
    pairs = [piece[at : at + 2] for at in range(len(piece) - 1)]
    if query:
        return pairs or [piece]
    return [*piece, *pairs]


def _compound(piece: str, query: bool) -> Iterator[tuple[str, str]]:
    """The terms of a piece that is no plain word, such as a path, an identifier or an emoji."""
    words = _WORD.findall(piece)
    if not words:
        if piece.isprintable():
            yield f"={piece[:_LONGEST]}", ""
        return
    for whole in words:
        for word in _spellings(whole):
            yield stem(word), word
    for literal in _literals(piece, query):
        if literal and not literal.isalnum():
            yield f"={literal[-_LONGEST:]}", ""


def _spellings(word: str) -> set[str]:
    """A word in lower case and, if it is in camel case, its parts."""
    spellings = {word.casefold()[:_LONGEST]}
    if word.isascii() and len(word) <= _LONGEST and not word.islower():
        spellings.update(hump.lower() for hump in _HUMPS.findall(word))
    return spellings


def _literals(piece: str, query: bool) -> Iterator[str]:
    for found in _LITERAL.findall(piece.casefold()):
        literal = found.lstrip("'*<>").rstrip(".:!'*<>").removesuffix("'s")
        yield literal
        if not query:  # a path is also found by its last few parts
            parts = literal.split("/")
            for count in range(1, min(len(parts), 4)):
                yield "/".join(parts[-count:])


def speaker_terms(name: str) -> set[str]:
    return {f"@{word[:_LONGEST]}" for word in _WORD.findall(fold(name[:200]).casefold())}


def date_terms(at: datetime) -> set[str]:
    return {f"#{at.year}", f"#{at.month}", f"#{at.year}-{at.month}", f"#{at.month}-{at.day}"}


def dates_in(query: str) -> set[str]:
    """The terms of the dates that a query names, in English or as ISO dates."""
    dates = re.findall(r"\b(\d{4})-(\d\d)(?:-(\d\d))?\b", query)
    for day_before, name, day_after, year in _WRITTEN_DATE.findall(query.lower()):
        dates.append((year, _MONTHS.index(name) + 1, day_before or day_after))
    names_may = re.search(r"\w May\b", query)  # "may" alone is seldom the month
    found = set()
    for year, month, day in dates:
        if month == 5 and not (year or day or names_may):
            continue
        if year:
            found.add(f"#{year}-{int(month)}")
        else:
            found.add(f"#{int(month)}")
        if day:
            found.add(f"#{int(month)}-{int(day)}")
    return found or {f"#{year}" for year in re.findall(r"\b(?:19|20)\d\d\b", query)}


def near_misses(word: str) -> set[str]:
    """The stems of every word that is one typo away."""
    letters = {*"abcdefghijklmnopqrstuvwxyz", *word}
    cuts = [(word[:at], word[at:]) for at in range(len(word) + 1)]
    deletions = {head + tail[1:] for head, tail in cuts}
    transpositions = {head + tail[1::-1] + tail[2:] for head, tail in cuts}
    insertions = {head + letter + tail for head, tail in cuts for letter in letters}
    substitutions = {head + letter + tail[1:] for head, tail in cuts for letter in letters}
    # These bypass the cache, which they would flood.
    return {stem.__wrapped__(each) for each in deletions | transpositions | insertions | substitutions}
