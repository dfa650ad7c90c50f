"""Whether the user's words bear a claim out. `polarity` sees to it that they do not say its opposite."""

import re
from typing import Literal

from perdure.learning import clauses, wording

# `unknown`: they share no subject, so only their meaning can tell.
Support = Literal["yes", "no", "unknown"]

_NAME = re.compile(r"(?<=[\w,] )[^\W\d_]{2,}")
_NUMBER = re.compile(r"\d+")
_SAME_START = 4


def of(claim: str, passage: str, everything_said: str) -> Support:
    """`passage` has the sentences that are quoted."""
    claimed = clauses.subject(claim)
    said = clauses.subject(passage)
    if _swaps_a_number(claim, passage, everything_said):
        return "no"
    if claimed & said or wording.share(claim, passage) == 1:
        return "no" if _swaps_a_name(claim, passage, everything_said) else "yes"
    # "Likes tea" for "I like coffee" is near in meaning, and false.
    if len(claimed) == len(said) == 1 and _verbs(claim) & _verbs(passage):
        return "no"
    if _is_a_liking(claim) and _is_a_dislike(passage):
        return "no"  # and so is "Likes coffee" for "Ich mag keinen Kaffee"
    return "unknown"


def _is_a_liking(text: str) -> bool:
    parts = clauses.parse(text)
    return any(clause.is_attitude for clause in parts) and not any(clause.negative for clause in parts)


def _is_a_dislike(text: str) -> bool:
    return any(clause.is_attitude and clause.negative for clause in clauses.parse(text))


def _verbs(text: str) -> set[str]:
    return {verb for clause in clauses.parse(text) for verb in clause.verbs}


def _swaps_a_number(claim: str, passage: str, everything_said: str) -> bool:
    claimed = _numbers(claim)
    return bool(claimed - _numbers(everything_said)) and bool(_numbers(passage) - claimed)


def _numbers(text: str) -> set[str]:
    return {number.lstrip("0") for number in _NUMBER.findall(text)} - {""}


def _swaps_a_name(claim: str, passage: str, everything_said: str) -> bool:
    return _names_another(claim, everything_said) and _names_another(passage, claim)


def _names_another(text: str, other: str) -> bool:
    """Whether the text has a capitalised word, inside a sentence, that the other lacks in any inflection."""
    starts = {word[:_SAME_START] for word in wording.words(other)}
    names = [name for name in _NAME.findall(text) if name[0].isupper()]
    return any(wording.plain(name)[:_SAME_START] not in starts for name in names)
