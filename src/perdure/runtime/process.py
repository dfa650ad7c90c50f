"""What one worker process shares between its tools, activities and routes."""

from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from cachetools import LRUCache

from perdure.core.home import Home
from perdure.core.secrets import Secrets
from perdure.llm.models import Models
from perdure.runtime.meter import Meter
from perdure.store import turns
from perdure.store.database import Database
from perdure.store.listener import Listener
from perdure.store.turn_records import TurnRecord

T = TypeVar("T")
_CACHED_TURNS = 256


class Runtime:
    def __init__(self, home: Home, db: Database) -> None:
        self.home = home
        self.host = home.host()
        self.secrets = Secrets(home)
        self.db = db
        self.notifications = Listener(db)
        self.models = Models(home, self.secrets)
        self.meter = Meter(db, self.notifications, self.models)
        self.readiness_error = "The worker is starting."  # why it takes no work yet
        self.check_temporal: Callable[[], Awaitable[None]] | None = None
        self._turns: LRUCache[str, TurnRecord] = LRUCache(_CACHED_TURNS)
        self._shared: dict[Any, Any] = {}

    async def turn(self, turn_id: str) -> TurnRecord:
        turn = self._turns.get(turn_id) or await turns.get(self.db, turn_id)
        if turn.prepared:
            self._turns[turn_id] = turn
        return turn

    def shared(self, make: Callable[["Runtime"], T]) -> T:
        """This process's one instance of a cache or pool. If it has `aclose`, that is awaited at shutdown."""
        if make not in self._shared:
            self._shared[make] = make(self)
        instance: T = self._shared[make]
        return instance

    async def close(self) -> None:
        for instance in self._shared.values():
            if hasattr(instance, "aclose"):
                await instance.aclose()
        await self.models.close()
        await self.db.close()
