"""Rate limits, shared by all of a worker's turns: which key is used, and when the next call may go."""

import asyncio
import time

from perdure.core.settings.model import ModelChoice

_LONGEST_SHARED_PAUSE = 60
_USUAL_REST = 30


class Keys:
    """Rotates API keys. One stays in use until it meets a limit, since each account has a prompt cache of its own."""

    def __init__(self) -> None:
        self._resting_until: dict[str, float] = {}

    def in_order(self, keys: list[str]) -> list[str]:
        """Those that never met a limit, then the others by the end of their rest."""
        return sorted(keys, key=lambda key: self._resting_until.get(key, 0))

    def rest(self, key: str, seconds: float) -> None:
        self._resting_until[key] = time.monotonic() + (seconds or _USUAL_REST)


class Pacing:
    """Spaces out the calls to each provider's address."""

    def __init__(self) -> None:
        self._paused_until: dict[str, float] = {}
        self._next_slot: dict[str, float] = {}

    def pause(self, model: ModelChoice, seconds: float) -> None:
        """A long pause is not shared: each turn meets the limit itself, and so can say what it waits for."""
        if seconds <= _LONGEST_SHARED_PAUSE:
            self._paused_until[model.base_url] = time.monotonic() + seconds

    async def wait(self, model: ModelChoice, urgent: bool) -> None:
        """Return when the next call may go. An `urgent` call takes a slot, but does not wait for it."""
        now = time.monotonic()
        start = max(now, self._paused_until.get(model.base_url, 0))
        if model.requests_per_minute:
            slot = max(start, self._next_slot.get(model.base_url, 0))
            self._next_slot[model.base_url] = slot + 60 / model.requests_per_minute
            if not urgent:
                start = slot
        if start > now:
            await asyncio.sleep(start - now)
