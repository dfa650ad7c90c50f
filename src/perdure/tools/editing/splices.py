"""The difference between two versions of a large file, as the few stretches that were replaced."""

from bisect import bisect_left
from typing import NamedTuple

# Unchanged bytes kept on each side of a stretch, by which it is found in a file that has changed elsewhere.
_CONTEXT = 64
_ANCHOR = 200
_SHORT = 4 * _ANCHOR


class Splice(NamedTuple):
    offset: int  # in the earlier version
    old: bytes
    new: bytes


def between(before: bytes, after: bytes, offset: int = 0) -> list[Splice]:
    """Drops what the two share at their ends, then parts the rest at a stretch that both have, and so on."""
    if before == after:
        return []
    shortest = min(len(before), len(after))
    head = bisect_left(range(1, shortest + 1), True, key=lambda count: not after.startswith(before[:count]))
    tail = bisect_left(range(1, shortest - head + 1), True, key=lambda count: not after.endswith(before[-count:]))
    head = max(0, head - _CONTEXT)
    tail = max(0, tail - _CONTEXT)
    old = before[head : len(before) - tail]
    new = after[head : len(after) - tail]
    offset += head

    shared = _shared_place(old, new)
    if not shared:
        return [Splice(offset, old, new)]
    in_old, in_new = shared
    return between(old[:in_old], new[:in_new], offset) + between(old[in_old:], new[in_new:], offset + in_old)


def applied(before: bytes, splices: list[Splice]) -> bytes:
    pieces = []
    done = 0
    for splice in splices:
        pieces += [before[done : splice.offset], splice.new]
        done = splice.offset + len(splice.old)
    return b"".join([*pieces, before[done:]])


def reverted(after: bytes, splices: list[Splice]) -> bytes:
    inverse = []
    growth = 0
    for splice in splices:
        inverse.append(Splice(splice.offset + growth, splice.new, splice.old))
        growth += len(splice.new) - len(splice.old)
    return applied(after, inverse)


def reverted_where_found(changed: bytes, splices: list[Splice]) -> bytes | None:
    """For a file that has changed since. None unless each replaced stretch is still there, and only once."""
    for splice in splices:
        if changed.count(splice.new) != 1:
            return None
        changed = changed.replace(splice.new, splice.old)
    return changed


def _shared_place(old: bytes, new: bytes) -> tuple[int, int] | None:
    """The middle of a stretch that both have, near the same share of their lengths."""
    if min(len(old), len(new)) < _SHORT:
        return None
    for share in (1 / 2, 1 / 3, 2 / 3):
        start = int((len(old) - _ANCHOR) * share)
        anchor = old[start : start + _ANCHOR]
        expected = int((len(new) - _ANCHOR) * share)
        found = [
            place for place in (new.find(anchor, expected), new.rfind(anchor, 0, expected + _ANCHOR)) if place >= 0
        ]
        if found:
            nearest = min(found, key=lambda place: abs(place - expected))
            return start + _ANCHOR // 2, nearest + _ANCHOR // 2
    return None
