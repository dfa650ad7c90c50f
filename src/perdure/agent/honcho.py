"""Queues a finished chat turn for Honcho, if the owner has switched that on."""

from perdure.agent.hooks import TurnHooks
from perdure.core.requests import Child
from perdure.runtime.process import Runtime
from perdure.store import honcho
from perdure.store.database import Row, Transaction
from perdure.store.turns import TurnRecord


class Honcho(TurnHooks):
    async def on_finish(self, runtime: Runtime, tx: Transaction, turn: TurnRecord, outcome: Row) -> list[Child]:
        spoken = turn.kind == "chat" and turn.source != "background" and outcome["status"] == "completed"
        if turn.settings.learning.honcho and spoken and turn.profile.learn and turn.profile.recall:
            await honcho.queue(tx, turn.owner, turn.id)
        return []


HONCHO = Honcho()
