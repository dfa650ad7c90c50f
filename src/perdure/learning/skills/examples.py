"""Worked examples: a request and the steps that met it. Small models follow these where prose fails them."""

import re
from dataclasses import dataclass

from perdure.learning import wording

MOST_KEPT = 40
_CLOSE = 0.75
_BLOCK = re.compile(r"^Request: (.+)((?:\n(?:Command|Call): .+)+)\n*", re.M)


@dataclass(frozen=True)
class Example:
    request: str
    steps: tuple[str, ...]

    def __str__(self) -> str:
        return "\n".join([f"Request: {self.request}", *self.steps])


def split(body: str) -> tuple[str, list[Example]]:
    """A skill's prose, and its examples."""
    found = [Example(block[1], tuple(block[2].strip("\n").split("\n"))) for block in _BLOCK.finditer(body)]
    return _BLOCK.sub("", body).strip(), found


def with_example(body: str, example: Example) -> str:
    """The body with one more example. It takes the place of an earlier answer to the same request."""
    known = split(body)[1]
    if example in known:
        return body
    same = [each for each in known if wording.words(each.request) == wording.words(example.request)]
    dropped = same
    if not same and len(known) >= MOST_KEPT:
        dropped = known[:1]
    kept = _BLOCK.sub(lambda block: "" if split(block[0])[1][0] in dropped else block[0], body)
    return f"{kept.rstrip()}\n\n{example}".lstrip()


def with_notes(body: str, notes: str) -> str:
    """The body with the lines of `notes` that it does not have yet, before its examples."""
    known = split(body)[0].splitlines()
    fresh = [line for line in notes.splitlines() if all(wording.likeness(line, each) < _CLOSE for each in known)]
    added = "\n".join(fresh).strip()
    if not added:
        return body
    first = _BLOCK.search(body)
    at = first.start() if first else len(body)
    return "\n\n".join(filter(None, [f"{body[:at].rstrip()}\n{added}".strip(), body[at:]]))


def nearest(body: str, request: str, most: int) -> str:
    """The body with only the examples most like a request. The best comes last."""
    prose, known = split(body)
    asked = _shape(request)

    def likeness(example: Example) -> float:
        own = _shape(example.request)
        return len(own & asked) / (len(own | asked) or 1)

    # A small model tends to make one call for each example, so a clear winner is shown alone.
    bar = max(map(likeness, known), default=0) * _CLOSE
    close = [each for each in sorted(known, key=likeness) if likeness(each) >= bar]
    return "\n\n".join(filter(None, [prose, *map(str, close[-most:])]))


def _shape(request: str) -> set[str]:
    """Small words and their order count here: they tell "move A to B" from "how many are in B"."""
    words = ["0" if word.isdigit() else word for word in wording.words(request)]
    return {*words, *(f"{one} {other}" for one, other in zip(["", *words], words, strict=False))}
