"""Sends a reply's pieces to followers, a few at a time. The stored message always follows and replaces them."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from perdure.core.errors import UnavailableError
from perdure.core.ids import token
from perdure.runtime.process import Runtime
from perdure.schemas.timeline import Draft
from perdure.store import events
from perdure.store.database import Database

_INTERVAL = 0.04


class LiveText:
    def __init__(self, db: Database, turn_id: str) -> None:
        self._db = db
        self._turn_id = turn_id
        self._attempt = token()
        self._unsent: defaultdict[str, str] = defaultdict(str)
        self._sent: defaultdict[str, int] = defaultdict(int)
        self._sent_reply: list[str] = []
        self._due = 0.0

    @property
    def draft(self) -> Draft:
        return Draft(text="".join(self._sent_reply), attempt=self._attempt)

    async def add(self, kind: str, piece: str) -> None:
        self._unsent[kind] += piece
        if time.monotonic() < self._due:
            return
        for name in list(self._unsent):
            text = self._unsent.pop(name)
            if name == "text":
                self._sent_reply.append(text)
            with suppress(UnavailableError):  # the reply is worth more than its preview
                await events.live(self._db, self._turn_id, name, text, self._sent[name], attempt=self._attempt)
            self._sent[name] += len(text)
        self._due = time.monotonic() + _INTERVAL


def _under_way(_: Runtime) -> dict[str, LiveText]:
    return {}


@contextmanager
def streaming(runtime: Runtime, turn_id: str) -> Iterator[LiveText]:
    under_way = runtime.shared(_under_way)
    live = under_way[turn_id] = LiveText(runtime.db, turn_id)
    try:
        yield live
    finally:
        if under_way.get(turn_id) is live:
            del under_way[turn_id]


def draft_of(runtime: Runtime, turn_id: str) -> Draft:
    """For a follower who has missed the reply's start. It is empty unless this worker makes the call."""
    live = runtime.shared(_under_way).get(turn_id)
    return live.draft if live else Draft(text="", attempt="")
