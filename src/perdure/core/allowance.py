"""A limit on the rate of requests."""

import math
import time


class Allowance:
    """A token bucket that holds a minute's worth."""

    def __init__(self, per_minute: int) -> None:
        self._most = per_minute
        self._left = float(per_minute)
        self._at = time.monotonic()

    def take(self) -> int:
        """0 if a request may pass, or else the seconds until one may."""
        now = time.monotonic()
        self._left = min(self._most, self._left + (now - self._at) * self._most / 60)
        self._at = now
        if self._left < 1:
            return math.ceil((1 - self._left) * 60 / self._most)
        self._left -= 1
        return 0
