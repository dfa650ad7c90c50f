"""Starts the fan-outs that no turn waits for."""

from typing import Any

from perdure.core.fanout import FANOUT
from perdure.core.requests import Child
from perdure.store import fanouts
from perdure.workers.station import Station, chore


@chore(every=3, topic=fanouts.TOPIC)
async def resume_fanouts(station: Station, _: list[Any]) -> None:
    for row in await fanouts.without_parent(station.runtime.db):
        await station.start(Child(FANOUT, row["id"], f"{row['kind']} fan-out", row["session_id"], FANOUT))
