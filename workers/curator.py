"""Keeps the curator's schedule in Temporal, and starts the runs that were asked for."""

from contextlib import suppress
from datetime import timedelta
from typing import Any

from temporalio.client import (
    Schedule,
    ScheduleActionStartWorkflow,
    ScheduleAlreadyRunningError,
    ScheduleIntervalSpec,
    SchedulePolicy,
    ScheduleSpec,
)

from perdure.core import curation as c
from perdure.core.requests import Child
from perdure.store import curator
from perdure.workers.station import RPC_TIMEOUT, Station, chore

EVERY = timedelta(hours=6)


@chore(every=600)
async def keep_curator_schedule(station: Station, _: list[Any]) -> None:
    name = f"{station.queue}-{c.CURATION}"
    schedule = Schedule(
        ScheduleActionStartWorkflow(c.CURATION, c.SCHEDULED, id=name, task_queue=station.queue),
        ScheduleSpec(intervals=[ScheduleIntervalSpec(EVERY)]),
        SchedulePolicy(catchup_window=EVERY),
    )
    with suppress(ScheduleAlreadyRunningError):
        await station.temporal.create_schedule(name, schedule, rpc_timeout=RPC_TIMEOUT)


@chore(every=10, topic=curator.TOPIC)
async def start_curator_runs(station: Station, _: list[Any]) -> None:
    if waiting := await curator.unfinished(station.runtime.db):
        await station.start(Child(c.CURATION, waiting[0], "Curation that was asked for"))
