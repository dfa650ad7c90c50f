"""One LISTEN connection, shared by everything in a process that waits for notifications."""

import asyncio
import json
import logging
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psycopg

from perdure.store.database import CHANNEL, CONNECTING, WATCH_THE_CLIENT, Database

log = logging.getLogger(__name__)
_BACKLOG = 10_000


class Subscription:
    """A topic's notifications. None means only "look at the rows again": notifications can be lost, rows cannot."""

    def __init__(self) -> None:
        self._queue: asyncio.Queue[Any] = asyncio.Queue(_BACKLOG)

    def put(self, data: Any) -> None:
        with suppress(asyncio.QueueFull):
            self._queue.put_nowait(data)

    async def wait(self, timeout: float) -> bool:
        """Whether anything arrived within `timeout` seconds."""
        return bool(await self._arrivals(timeout))

    async def take(self, timeout: float) -> list[Any]:
        """All that has arrived, or [None] after `timeout` seconds of nothing."""
        return await self._arrivals(timeout) or [None]

    async def _arrivals(self, timeout: float) -> list[Any]:
        try:
            async with asyncio.timeout(timeout):
                notifications = [await self._queue.get()]
        except TimeoutError:
            return []
        return notifications + [self._queue.get_nowait() for _ in range(self._queue.qsize())]


class Listener:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._topics: defaultdict[str, set[Subscription]] = defaultdict(set)

    @contextmanager
    def subscribe(self, *topics: str) -> Iterator[Subscription]:
        subscription = Subscription()
        for topic in topics:
            self._topics[topic].add(subscription)
        try:
            yield subscription
        finally:
            for topic in topics:
                self._topics[topic].discard(subscription)
                if not self._topics[topic]:
                    del self._topics[topic]

    async def run(self) -> None:
        while True:
            try:
                await self._listen()
            except psycopg.OperationalError as error:
                log.debug("Waiting for Postgres: %s", error)
                await asyncio.sleep(0.3)

    async def _listen(self) -> None:
        async with await psycopg.AsyncConnection.connect(self._db.url, **CONNECTING) as link:
            await link.execute(WATCH_THE_CLIENT)
            await link.execute(f"LISTEN {CHANNEL}")
            await self._db.discard_broken()
            for subscriptions in self._topics.values():
                for subscription in subscriptions:
                    subscription.put(None)
            async for notice in link.notifies():
                topic, _, body = notice.payload.partition("\n")
                for subscription in self._subscribers(topic, body):
                    subscription.put(json.loads(body) if body else None)

    def _subscribers(self, topic: str, body: str) -> set[Subscription]:
        return {*self._topics.get(topic, ()), *self._topics.get(f"{topic}\n{body}", ())}


def only(topic: str, subject: str) -> str:
    """Stands for a topic whose notifications are ids, in a subscription that wants to hear of one of them alone."""
    return f"{topic}\n{json.dumps(subject, ensure_ascii=False)}"
