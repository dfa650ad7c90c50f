"""The sign bits of a long history, kept in the worker's memory for a while after a search.

Counting the bits that differ is many times quicker here than in Postgres. The copy only names candidates, whose
rows are then read, so a message that was removed is never found, and a newer one is scanned where it is.
"""

import asyncio
from array import array
from dataclasses import dataclass, field

from perdure.runtime.process import Runtime
from perdure.search.sign_table import SignTable
from perdure.store import search_index, vectors
from perdure.store.search_index import EVERY
from perdure.store.vectors import Probe, Shortlist

LONG_HISTORY = 10_000  # messages. Postgres scans fewer in a few milliseconds
_KEPT_SECONDS = 900
_MOST_COPIES = 4  # of up to 15 MB each
_PAGE = 25_000

_Key = tuple[int, bool | None, int]


@dataclass
class _Copy:
    through: int
    signs: SignTable
    messages: "array[int]" = field(default_factory=lambda: array("q"))

    def shortlist(self, signs: str) -> Shortlist:
        nearest = self.signs.nearest(signs, vectors.CANDIDATES)
        return Shortlist([self.messages[position] for position in nearest], self.through)


class Shortlists:
    def __init__(self, runtime: Runtime) -> None:
        self._db = runtime.db
        self._copies: dict[_Key, asyncio.Task[_Copy]] = {}

    async def near(self, owner: str, probe: Probe) -> Shortlist | None:
        """None while there is no copy. The first search of a long history has one made, and does not wait for it."""
        key = (probe.index, probe.is_english, len(probe.signs))
        if copying := self._copies.get(key):
            if copying.done() and not copying.exception():
                return copying.result().shortlist(probe.signs)
            return None
        size = (await search_index.frequencies(self._db, owner, [EVERY])).get(EVERY, 0)
        through = await vectors.last_before_a_gap(self._db, probe.index, owner) if size >= LONG_HISTORY else 0
        if through and key not in self._copies and len(self._copies) < _MOST_COPIES:
            self._copies[key] = asyncio.create_task(self._copy(probe, through))
            asyncio.get_running_loop().call_later(_KEPT_SECONDS, self._copies.pop, key)
        return None

    async def _copy(self, probe: Probe, through: int) -> _Copy:
        copy = _Copy(through, SignTable(len(probe.signs)))
        while len(copy.messages) < vectors.SCANNED_MESSAGES:
            page = await vectors.signs_up_to(self._db, probe, through, _PAGE)
            if not page.messages:
                break
            ids = page.ids()
            copy.messages.extend(ids)
            copy.signs.extend(page.signs)
            through = min(ids) - 1
        return copy

    async def aclose(self) -> None:
        for copying in self._copies.values():
            copying.cancel()
        await asyncio.gather(*self._copies.values(), return_exceptions=True)
