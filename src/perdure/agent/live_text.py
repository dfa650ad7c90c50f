"""Sends a reply's pieces to followers, a few at a time. The stored message always follows and replaces them."""

import time
from collections import defaultdict
from contextlib import suppress

from perdure.core.errors import UnavailableError
from perdure.core.ids import token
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
        self._due = 0.0

    async def add(self, kind: str, piece: str) -> None:
        self._unsent[kind] += piece
        if time.monotonic() < self._due:
            return
        for name in list(self._unsent):
            text = self._unsent.pop(name)
            with suppress(UnavailableError):  # the reply is worth more than its preview
                await events.live(self._db, self._turn_id, name, text, self._sent[name], attempt=self._attempt)
            self._sent[name] += len(text)
        self._due = time.monotonic() + _INTERVAL
