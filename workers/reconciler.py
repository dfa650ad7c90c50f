"""Wakes workflows for new rows, and starts again whatever Temporal has lost."""

import asyncio
from typing import Any

from perdure.activities.lifecycle import halt_commands
from perdure.core.requests import CONVERSATION, TURN, Child
from perdure.store import commands, turns
from perdure.workers.station import Station, chore


def conversation(session_id: str, kind: str) -> Child:
    return Child(CONVERSATION, session_id, f"{kind} session", session_id, kind)


@chore(every=3600, topic=turns.WAKE_TOPIC)
async def relay_wakes(station: Station, news: list[Any]) -> None:
    async def wake(item: dict[str, str]) -> None:
        if "session" in item:
            await station.start(conversation(item["session"], item["kind"]), wake=True)
        else:
            await _wake_turn(station, item["turn"])

    await asyncio.gather(*(wake(item) for item in news if item))


@chore(every=2)
async def resume_turns(station: Station, _: list[Any]) -> None:
    """Covers every lost signal. Starting a workflow that is running costs its history nothing."""
    for row in await turns.awaiting_workflows(station.runtime.db):
        await station.start(conversation(row["session_id"], row["kind"]))
    for row in await turns.awaiting_signals(station.runtime.db):
        await _wake_turn(station, row["id"])


@chore(every=15)
async def halt_strays(station: Station, _: list[Any]) -> None:
    for turn_id in await commands.turns_with_strays(station.runtime.db, station.runtime.host):
        await halt_commands(station.runtime, turn_id)


async def _wake_turn(station: Station, turn_id: str) -> None:
    """A turn with no workflow is started. It was stopped or had begun before, so it cannot jump the queue."""
    row = await turns.progress(station.runtime.db, turn_id)
    if not row["finished_at"]:
        await station.start(Child(TURN, turn_id, f"{row['kind']} turn", row["session_id"], row["kind"]), wake=True)
