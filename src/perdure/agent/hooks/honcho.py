"""Queues a finished chat turn for Honcho, if the owner has switched that on."""

from perdure.agent.hooks.base import TurnHooks
from perdure.runtime.process import Runtime
from perdure.store import honcho
from perdure.store.database import Transaction
from perdure.store.turn_records import TurnProgress, TurnRecord
from perdure.workflows.contract import Child


class Honcho(TurnHooks):
    async def on_finish(
        self, runtime: Runtime, tx: Transaction, turn: TurnRecord, outcome: TurnProgress
    ) -> list[Child]:
        spoken = turn.kind == "chat" and turn.source != "background" and outcome.status == "completed"
        if turn.settings.learning.honcho and spoken and turn.profile.learn and turn.profile.recall:
            await honcho.queue(tx, turn.owner, turn.id)
        return []
