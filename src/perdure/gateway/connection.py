"""Keeps one platform connected, whatever its adapter does."""

import asyncio
import logging
import random
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any
from uuid import UUID

from perdure.client import Client
from perdure.core.errors import SettingsError, UsageError
from perdure.core.settings.gateway import PlatformSettings
from perdure.core.text import one_line
from perdure.gateway import commands, platforms
from perdure.gateway.adapter import Adapter
from perdure.schemas.gateway import Incoming

log = logging.getLogger(__name__)
_STEADY_SECONDS = 30


def back_off(longest: float = 60) -> Iterator[float]:
    pause = 0.25
    while True:
        yield pause * random.uniform(0.75, 1)
        pause = min(pause * 2, longest)


def missing(name: str, settings: PlatformSettings, keys: Mapping[str, str]) -> str | None:
    """What keeps a platform from starting, if anything does."""
    absent = [f"{key} in .env" for key in settings.keys if not keys.get(key)]
    absent += [f"{field} in [gateway.{name}]" for field in settings.needs if not getattr(settings, field)]
    if not absent:
        return None
    return f"It needs {', '.join(absent)}. Run: perdure gateway setup {name}"


class Connection:
    """The `Inbox` of a platform's adapters."""

    def __init__(
        self, client: Client, name: str, settings: PlatformSettings, keys: dict[str, str], wake: Callable[[], None]
    ) -> None:
        self.name = name
        self.settings = settings
        self.keys = keys
        self.state = "connecting"
        self.adapter: Adapter[Any] | None = None  # while it is connected
        self.has_menu = False
        self._client = client
        self._wake = wake
        self._trying: Adapter[Any] | None = None

    async def keep(self) -> None:
        pauses = back_off()
        while True:
            began = time.monotonic()
            try:
                if problem := missing(self.name, self.settings, self.keys):
                    raise SettingsError(problem)
                # Some libraries take seconds to import, which would hold up the other platforms.
                kind = await asyncio.to_thread(platforms.load, self.name)
                self._trying = kind(self.settings, self.keys, self)
                await self._trying.listen()
                state = "The connection ended."
            except UsageError as error:
                state = str(error)
            except Exception as error:
                state = f"{type(error).__name__}: {error}"
            finally:
                self.adapter = None
            state = one_line(state, 400)
            if state != self.state:
                log.warning("%s: %s", self.name, state)
            self.state = state
            if time.monotonic() - began > _STEADY_SECONDS:
                pauses = back_off()
            await asyncio.sleep(next(pauses))

    async def set_menu(self, adapter: Adapter[Any]) -> None:
        """It is tried once. Commands can be typed without it."""
        self.has_menu = True
        try:
            await asyncio.wait_for(adapter.set_menu(commands.menu()), _STEADY_SECONDS)
        except Exception as error:
            log.warning("%s: the commands are not in its menu: %s: %s", self.name, type(error).__name__, error)

    @property
    def folder(self) -> Path:
        folder = self._client.home.path / "gateway" / self.name
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return folder

    def connected(self) -> None:
        log.info("%s: connected", self.name)
        self.adapter = self._trying
        self.state = "connected"
        self._wake()

    async def receive(self, message: Incoming) -> None:
        if not (message.is_readable or message.unsupported):
            return
        receipt = await self._client.gateway.receive(self.name, message)
        if receipt.state == "stranger":
            log.info("%s: %s is not let in (group: %s)", self.name, message.account, message.group)
        self._wake()

    async def failed(self, tracker: str, reason: str) -> None:
        log.warning("%s: a message did not arrive: %s", self.name, reason)
        with suppress(ValueError):  # another program sent it
            await self._client.gateway.fail_late(UUID(tracker), reason)

    async def accounts(self) -> list[str]:
        known = await self._client.pairing.list()
        return [each.account for each in known if each.platform == self.name and each.state != "waiting"]

    async def may_invite(self, account: str, group: str) -> bool:
        if self.settings.pairing or group in self.settings.groups:
            return True
        return self.settings.canonical(account) in await self.accounts()

    async def chats(self) -> list[str]:
        return await self._client.gateway.chats(self.name)

    async def cursor(self) -> str | None:
        return await self._client.gateway.cursor(self.name)

    async def save_cursor(self, cursor: str) -> None:
        await self._client.gateway.save_cursor(self.name, cursor)
