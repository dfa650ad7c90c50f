"""Puts a new request's values into a worked example, since a small model copies the old ones or garbles the new.

The example's request changes along with its steps. So it stays a true example, and claims nothing about what the new
request wants: whether to follow it is still the model's choice.
"""

import re
from difflib import SequenceMatcher

from perdure.learning import relevance, wording
from perdure.search.terms import STOP_WORDS

_TOKEN = re.compile(r"\w+(?:-\w+)*")  # nothing that a shell or JSON gives a meaning to
_MOST_TOKENS = 60
_PLAIN = {"", *wording.stems(relevance.COMMON), *wording.stems(" ".join(STOP_WORDS))}


def swapped(request: str, steps: tuple[str, ...], new_request: str) -> tuple[str, tuple[str, ...]]:
    """A value is a word of the request that the steps repeat. Unless each has one clear successor, nothing changes."""
    old = _TOKEN.findall(request)
    new = _TOKEN.findall(new_request[:2000])
    arguments = {token for step in steps for token in _TOKEN.findall(_split(step)[1])}
    values = {token for token in old if token in arguments and token not in new and _stem(token)}
    if not values or len(new) > _MOST_TOKENS:
        return request, steps
    known = {*map(_stem, old), *_PLAIN}
    successors: dict[str, str] = {}
    changes = SequenceMatcher(None, [*map(_stem, old)], [*map(_stem, new)], autojunk=False).get_opcodes()
    spans = [(old[a:b], new[c:d]) for _, a, b, c, d in changes]
    anchored = [span for span in spans if all(token in values or _stem(token) in _PLAIN for token in span[0])]
    # First the words that stand where the values stood, and then those anywhere.
    for before, after in [*anchored, (old, new)]:
        open_values = [token for token in dict.fromkeys(before) if token in values - {*successors}]
        fresh = [t for t in dict.fromkeys(after) if _stem(t) not in known and t not in successors.values()]
        for numeric in (True, False):
            sides = [[token for token in side if token.isdigit() == numeric] for side in (open_values, fresh)]
            if len(sides[0]) == len(sides[1]) and (after is not new or len(sides[0]) == 1):
                successors.update(zip(*sides, strict=True))
    if values - {*successors}:
        return request, steps

    def swap(text: str) -> str:
        return _TOKEN.sub(lambda token: successors.get(token[0], token[0]), text)

    return swap(request), tuple(head + swap(rest) for head, rest in map(_split, steps))


def _stem(token: str) -> str:
    return " ".join(wording.stems(token))


def _split(step: str) -> tuple[str, str]:
    """The label with the program or tool, which is never a value, and the rest."""
    found = re.match(r"\w+: (?:\w+=\S* )*\S*", step)
    return (found[0], step[found.end() :]) if found else (step, "")
