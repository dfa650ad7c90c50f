"""What one worker process shares between its tools, activities and routes."""

from collections import OrderedDict
from collections.abc import Callable
from typing import Any, TypeVar

from perdure.core.home import Home
from perdure.core.secrets import Secrets
from perdure.llm.models import Models
from perdure.runtime.meter import Meter
from perdure.store import turns
from perdure.store.database import Database
from perdure.store.listener import Listener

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
        self.eager = False  # whether Temporal is known to hand a workflow's activities to the workflow's own worker
        self._turns: OrderedDict[str, turns.TurnRecord] = OrderedDict()
        self._shared: dict[Any, Any] = {}

    async def turn(self, turn_id: str) -> turns.TurnRecord:
        turn = self._turns.pop(turn_id, None) or await turns.get(self.db, turn_id)
        if turn.prepared:
            self._turns[turn_id] = turn
        if len(self._turns) > _CACHED_TURNS:
            self._turns.popitem(last=False)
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
