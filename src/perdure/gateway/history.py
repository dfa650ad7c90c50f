"""Fetching what was said while the gateway was away, from a platform that keeps its history."""

import logging
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime, timedelta

from perdure.core.errors import UnavailableError
from perdure.gateway.adapter import Inbox
from perdure.gateway.faults import RefusedError

log = logging.getLogger(__name__)
MOST_CHATS = 50
MOST_MESSAGES = 200  # of one chat
FURTHEST = timedelta(days=7)  # well within the time for which the inbox knows a message again
_OVERLAP = timedelta(minutes=1)  # for clocks that differ

Reader = Callable[[str, datetime], Awaitable[None]]


class History:
    """The cursor is the time up to which everything has been received."""

    def __init__(self, inbox: Inbox, fault: Callable[[Exception], Exception]) -> None:
        self._inbox = inbox
        self._fault = fault
        self._is_whole = False

    async def catch_up(self, read: Reader, chats: list[str] | None = None) -> None:
        """`read` receives a chat's messages since a time. Nothing from before the very first start is answered."""
        began = datetime.now(UTC)
        is_whole = True
        if cursor := await self._inbox.cursor():
            since = max(datetime.fromisoformat(cursor) - _OVERLAP, began - FURTHEST)
            for chat in chats or (await self._inbox.chats())[:MOST_CHATS]:
                try:
                    await read(chat, since)
                except UnavailableError:
                    raise
                except Exception as error:
                    log.warning("What was missed in %s cannot be fetched: %s: %s", chat, type(error).__name__, error)
                    is_whole &= isinstance(self._fault(error), RefusedError)  # any other is tried again next time
        self._is_whole = is_whole
        await self.advance(began)

    async def advance(self, moment: datetime | None = None) -> None:
        """Call after a live message has been received."""
        if self._is_whole:
            await self._inbox.save_cursor((moment or datetime.now(UTC)).isoformat())
