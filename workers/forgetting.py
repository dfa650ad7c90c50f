"""Deletes the reviews that were under way when a fact was forgotten, or that tried to save it again."""

from typing import Any

from perdure.store import forgotten
from perdure.workers.station import Station, chore

_WORKFLOW_CLOSES_WITHIN_SECONDS = 10


@chore(every=60)
async def erase_reviews(station: Station, _: list[Any]) -> None:
    await forgotten.erase_marked_reviews(station.runtime.db, _WORKFLOW_CLOSES_WITHIN_SECONDS)
