"""Wakes workflows for new rows, and starts again whatever Temporal has lost."""

import asyncio
from contextlib import suppress
from typing import Any

from perdure.agent.lifecycle import halt_commands
from perdure.core.errors import PerdureError
from perdure.core.fanout import FANOUT
from perdure.core.requests import CONVERSATION, TURN, Child, workflow_id
from perdure.store import commands, turns
from perdure.workers.station import Station, chore


def conversation(session_id: str, kind: str) -> Child:
    return Child(CONVERSATION, session_id, f"{kind} session", session_id, kind)


@chore(every=3600, topic=turns.WAKE_TOPIC)
async def relay_wakes(station: Station, notifications: list[Any]) -> None:
    async def wake(item: dict[str, str]) -> None:
        if "session" in item:
            await station.start(conversation(item["session"], item["kind"]), wake=True)
        else:
            await _wake_turn(station, item["turn"])

    await asyncio.gather(*(wake(item) for item in notifications if item))


@chore(every=2)
async def resume_turns(station: Station, _: list[Any]) -> None:
    """Covers every lost signal. Starting a workflow that is running costs its history nothing."""
    for row in await turns.awaiting_workflows(station.runtime.db):
        await station.start(conversation(row["session_id"], row["kind"]))
    for row in await turns.awaiting_signals(station.runtime.db):
        await _wake_turn(station, row["id"])


async def free_from_dead_workers(station: Station) -> None:
    """Temporal offers a workflow to its last worker first, and waits. A worker that starts may replace a dead one."""
    with suppress(PerdureError):
        for row in await turns.under_way(station.runtime.db):
            parent = (
                workflow_id(FANOUT, row["fanout"]) if row["fanout"] else workflow_id(CONVERSATION, row["session_id"])
            )
            for name in (workflow_id(TURN, row["id"]), parent):
                await station.unstick(name)


@chore(every=15)
async def halt_strays(station: Station, _: list[Any]) -> None:
    for turn_id in await commands.turns_with_strays(station.runtime.db, station.runtime.host):
        await halt_commands(station.runtime, turn_id)


async def _wake_turn(station: Station, turn_id: str) -> None:
    """A turn with no workflow is started. It was stopped or had begun before, so it cannot jump the queue."""
    row = await turns.progress(station.runtime.db, turn_id)
    if not row["finished_at"]:
        await station.start(Child(TURN, turn_id, f"{row['kind']} turn", row["session_id"], row["kind"]), wake=True)
