"""Sends queued turns to Honcho."""

import asyncio
from typing import Any

from perdure.core import settings as config
from perdure.learning import honcho
from perdure.store import honcho as outbox
from perdure.workers.station import Station, chore


@chore(every=60, topic=outbox.TOPIC)
async def send_to_honcho(station: Station, _: list[Any]) -> None:
    runtime = station.runtime
    while turns := await outbox.claim(runtime.db):
        learning = config.load(runtime.home).learning
        for turn in turns:
            if learning.honcho:
                await asyncio.to_thread(honcho.send, runtime.secrets, learning.honcho_workspace, turn)
            await outbox.sent(runtime.db, turn["id"])
