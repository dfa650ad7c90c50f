"""The gateway's main loop: it asks the service for work, and gives each chat its own tasks."""

import asyncio
import fcntl
import json
import logging
import os
import signal
from collections.abc import Callable, Coroutine
from contextlib import aclosing, suppress
from functools import partial
from typing import Any

from perdure.client import Client
from perdure.core import settings as config
from perdure.core.errors import ConflictError, PerdureError
from perdure.core.gateway_state import GatewayStatus, running
from perdure.core.home import Home, write_private
from perdure.core.logs import configure_logging
from perdure.core.secrets import Secrets
from perdure.gateway.adapter import Adapter
from perdure.gateway.connection import Connection
from perdure.gateway.delivery import Courier
from perdure.gateway.handling import handle
from perdure.gateway.progress import accompany

log = logging.getLogger(__name__)
# The service applies these to each message, so changing them needs no new connection.
_ACCESS = {"owner", "allow", "groups", "pairing"}


class Gateway:
    def __init__(self, client: Client) -> None:
        self.connections: dict[str, Connection] = {}
        self._client = client
        self._secrets = Secrets(client.home)
        self._tasks: dict[tuple[str, ...], asyncio.Task[None]] = {}  # by platform, job and chat
        self._couriers: dict[tuple[str, str], Courier] = {}
        self._wake = asyncio.Event()
        self._published: dict[str, str] | None = None

    async def run(self) -> None:
        last_error = ""
        try:
            while True:
                self._wake.clear()
                self._start(("", "wake-ups"), self._listen_for_wake_ups)
                try:
                    await self._dispatch_work()
                    last_error = ""
                except PerdureError as error:
                    if str(error) != last_error:
                        log.warning("%s", error)
                    last_error = str(error)
                with suppress(TimeoutError):
                    async with asyncio.timeout(2):
                        await self._wake.wait()
        finally:
            await self._cancel(list(self._tasks))

    async def _dispatch_work(self) -> None:
        settings = config.load(self._client.home)
        await self._connect(settings)
        self._publish()
        for name, connection in self.connections.items():
            if connection.adapter and not connection.has_menu:
                self._start((name, "menu"), partial(connection.set_menu, connection.adapter))
        work = await self._client.gateway.work()
        for message in work.inbox:
            if adapter := self._adapter(message.platform):
                job = partial(handle, self._client, settings, adapter, message.platform, message.id)
                if message.ready_in:  # the rest of an album may be on its way
                    job = partial(asyncio.sleep, min(message.ready_in, 1))
                self._start((message.platform, "inbox", message.chat), job)
        for entry in work.outbox:
            if adapter := self._adapter(entry.platform):
                courier = self._courier(entry.platform, entry.chat)
                self._start((entry.platform, "outbox", entry.chat), partial(courier.deliver, entry, adapter))
        sending = {(entry.platform, entry.chat) for entry in work.outbox}
        for entry in work.expected:
            if self._adapter(entry.platform) and entry.kind == "chat" and (entry.platform, entry.chat) not in sending:
                job = partial(accompany, self._client, self._courier(entry.platform, entry.chat), self._secrets, entry)
                self._start((entry.platform, "expected", entry.chat), job)

    def _adapter(self, platform: str) -> Adapter[Any] | None:
        """A platform's adapter, while it is connected."""
        connection = self.connections.get(platform)
        return connection.adapter if connection else None

    def _courier(self, platform: str, chat: str) -> Courier:
        if (platform, chat) not in self._couriers:
            self._couriers[platform, chat] = Courier(self._client, self.connections[platform])
        return self._couriers[platform, chat]

    async def _connect(self, settings: config.Settings) -> None:
        """Follow config.toml and .env as they change."""
        tables = settings.gateway.platforms()
        keys = {name: {key: self._secrets.get(key) or "" for key in table.keys} for name, table in tables.items()}
        for name, old in list(self.connections.items()):
            wanted = name in tables and (tables[name].model_dump(exclude=_ACCESS), keys[name])
            if wanted != (old.settings.model_dump(exclude=_ACCESS), old.keys):
                await self._cancel([key for key in self._tasks if key[0] == name])
                self._couriers = {address: each for address, each in self._couriers.items() if address[0] != name}
                del self.connections[name]
        for name, table in tables.items():
            if name not in self.connections:
                self.connections[name] = Connection(self._client, name, table, keys[name], self._wake.set)
            self.connections[name].settings = table  # at most who is let in has changed
            self._start((name, "connection"), self.connections[name].keep)

    async def _listen_for_wake_ups(self) -> None:
        async with aclosing(self._client.gateway.wake_ups()) as wake_ups:
            async for _ in wake_ups:
                self._wake.set()
        await asyncio.sleep(0.2)

    def _start(self, key: tuple[str, ...], job: Callable[[], Coroutine[Any, Any, None]]) -> None:
        async def guarded() -> None:
            try:
                await job()
            except Exception as error:
                log.warning("%s will be tried again: %s", key[:2], error, exc_info=not isinstance(error, PerdureError))
                await asyncio.sleep(2)

        def ended(_: object) -> None:
            del self._tasks[key]
            self._wake.set()

        if key not in self._tasks:
            self._tasks[key] = asyncio.create_task(guarded())
            self._tasks[key].add_done_callback(ended)

    async def _cancel(self, keys: list[tuple[str, ...]]) -> None:
        if tasks := [self._tasks[key] for key in keys]:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks, timeout=10)

    def _publish(self) -> None:
        states = {name: self._secrets.redact(each.state) for name, each in self.connections.items()}
        if states != self._published:
            status = GatewayStatus(pid=os.getpid(), platforms=states)
            write_private(self._client.home.run / "gateway.json", json.dumps(status))
            self._published = states


def run(home: Home, supervised: bool = False) -> None:
    """Run until SIGTERM. Two gateways would send everything twice, so a supervised one waits for its turn."""

    async def serve() -> None:
        async with Client(home.path, autostart=not supervised) as client:
            task = asyncio.create_task(Gateway(client).run())
            asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
            await asyncio.wait([task])
            if not task.cancelled():
                task.result()

    configure_logging(Secrets(home))
    if not supervised and (other := running(home)):
        raise ConflictError(
            f"This home's gateway is running already (pid {other['pid']}). See `perdure gateway status`."
        )
    with (home.run / "gateway.lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        (home.run / "gateway.json").unlink(missing_ok=True)
        asyncio.run(serve())
