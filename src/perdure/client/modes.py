"""A resource is written once, with `async def`. Through `Client` it is awaited, and through `SyncClient` it blocks."""

import asyncio
from dataclasses import dataclass
from typing import TypeVar

from perdure.client.connection import Connection


class Awaited:
    """Marks the resources of a `Client`, for type checkers."""


class Blocking:
    """Marks the resources of a `SyncClient`."""


Mode = TypeVar("Mode", Awaited, Blocking)


@dataclass(frozen=True)
class Link:
    connection: Connection
    runner: asyncio.Runner | None = None  # with one, operations block
