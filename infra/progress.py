"""Says what a command is waiting for, once that has taken a while."""

import math
import sys
import time

from perdure.core.text import printable

_QUIET_SECONDS = 7


def tell(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


class Progress:
    def __init__(self, patience: float = math.inf) -> None:
        self._patience = patience
        self._began = time.monotonic()
        self._deadline = self._began + patience
        self._told: set[str] = set()

    @property
    def is_late(self) -> bool:
        return time.monotonic() > self._deadline

    def renew(self) -> None:
        self._deadline = time.monotonic() + self._patience

    def waits_for(self, what: str) -> None:
        if time.monotonic() - self._began > _QUIET_SECONDS and what not in self._told:
            self._told.add(what)
            tell(f"Still waiting. {what}")
