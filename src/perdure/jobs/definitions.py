"""Making and changing jobs, for the routes and the cronjob tool alike."""

import os
import re
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from pydantic import ValidationError

from perdure.core import settings as config
from perdure.core.errors import LimitError, UsageError
from perdure.core.markers import JOB_EVENT
from perdure.core.schedules import Schedule, duration, zone_named
from perdure.core.settings.budget import BudgetSettings
from perdure.runtime import intake
from perdure.runtime.process import Runtime
from perdure.schemas.jobs import JobSpec, NewJob
from perdure.scripts import files, starting
from perdure.store import jobs, sessions, signals
from perdure.store.database import Transaction
from perdure.store.jobs import JobLimits, JobRecord

MAX_JOBS = 1000
_WORK = ("prompt", "command", "script")  # a job has one of them

Columns = dict[str, Any]


async def create(
    runtime: Runtime, tx: Transaction, owner: str, new: NewJob, limits: JobLimits | None = None
) -> JobRecord:
    if known := await jobs.with_key(tx, owner, new.key):
        return known
    if await jobs.count(tx, owner) >= MAX_JOBS:
        raise LimitError(f"There are {MAX_JOBS:,} jobs already. Remove some with `perdure cron rm`.")

    spec = await _checked(runtime, tx, owner, new)
    columns = _columns(spec) | await _timing(runtime, tx, owner, spec, new.counts_from)
    if columns["event"] and "overlap" not in new.model_fields_set:
        columns["overlap"] = "allow"  # no event is dropped unless the user says so
    environment = intake.without_secrets(runtime, new.environment)
    return await jobs.add(tx, owner, columns | {"key": new.key, "environment": environment, "limits": limits or {}})


async def edit(
    runtime: Runtime, tx: Transaction, job: JobRecord, changes: Mapping[str, Any], limits: JobLimits | None = None
) -> JobRecord:
    """Change a locked job. Times that passed during a pause are not made up for, except a one-off's."""
    replaced = dict.fromkeys(_WORK, "") if any(changes.get(each) for each in _WORK) else {}
    try:
        given = JobSpec.model_validate({**_columns(job), **replaced, **changes})
    except ValidationError as error:
        raise UsageError(config.describe(error)) from error

    now = await jobs.now(tx)
    spec = await _checked(runtime, tx, job.owner, given)
    columns = _columns(spec)
    has_moved = spec.timezone != job.timezone and job.times.kind == "cron"
    is_revived = not job.next_at and changes.keys() & {"schedule", "repeat"}
    if spec.schedule != job.schedule or has_moved or is_revived:
        columns |= await _timing(runtime, tx, job.owner, spec)
    elif job.paused and not spec.paused and job.next_at:
        columns |= {"next_at": next(job.times.after(now), job.next_at)}
    if limits:
        columns |= {"limits": limits}

    await jobs.change(tx, job.id, columns)
    if spec.name != job.name:
        await _move_followers(tx, job.owner, job.name, spec.name)
    await jobs.resync(tx, [job.id])
    return await jobs.named(tx, job.owner, job.id)


async def _move_followers(tx: Transaction, owner: str, old: str, new: str) -> None:
    """Jobs and scripts that wait for a renamed job's end follow it, unless another job has the old name too."""
    if all(job.name != old for job in await jobs.of_owner(tx, owner)):
        await jobs.rename_event(tx, owner, JOB_EVENT + old, JOB_EVENT + new)
        await signals.rename_waits(tx, owner, JOB_EVENT + old, JOB_EVENT + new)
    if any(job.name == new and job.event == JOB_EVENT + new for job in await jobs.of_owner(tx, owner)):
        raise UsageError(f"With the name {new!r}, a job would start on its own end. Choose another.")


def _columns(job: JobSpec | JobRecord) -> Columns:
    return job.model_dump(include=set(JobSpec.model_fields))


async def _timing(
    runtime: Runtime, tx: Transaction, owner: str, spec: JobSpec, counts_from: datetime | None = None
) -> Columns:
    now = await jobs.now(tx)
    schedule = Schedule.parse(spec.schedule, spec.timezone, now)
    if schedule.event:
        event = files.absolute(schedule.event, spec.directory or str(runtime.home.path / "workspaces" / owner))
        await files.watch(tx, owner, runtime.host, event)
        if event.startswith(JOB_EVENT):
            event = JOB_EVENT + (await jobs.named(tx, owner, event.removeprefix(JOB_EVENT))).name
        if event == JOB_EVENT + spec.name:
            raise UsageError("A job cannot start on its own end.")
        return {"schedule": f"on {event}", "anchor": now, "next_at": None, "event": event}
    anchor = now
    if counts_from and schedule.kind == "interval":
        anchor = now - (now - counts_from) % schedule.every
        schedule = Schedule.parse(spec.schedule, spec.timezone, anchor)
    due = next(schedule.after(now), None)
    if not due and not (spec.paused and schedule.kind == "once"):
        raise UsageError(f"{spec.schedule!r} never comes due. It is now {schedule.shown(now)}.")
    return {"schedule": schedule.text, "anchor": anchor, "next_at": due or schedule.start, "event": None}


async def _checked(runtime: Runtime, tx: Transaction, owner: str, spec: JobSpec) -> JobSpec:
    """A paused job, such as an imported one, may name a place that does not exist yet."""
    settings = config.load(runtime.home)
    if spec.catch_up not in ("latest", "all", "skip") and not duration(spec.catch_up):
        raise UsageError('catch_up is latest, all, skip, or how late a run may still start, such as "6h".')
    deliver = "" if spec.deliver == "local" else spec.deliver
    if deliver and not re.fullmatch(r"[a-z][\w-]*(:\S.*)?", deliver):
        raise UsageError(f"Cannot deliver to {deliver!r}. Give PLATFORM:CHAT, such as telegram:111111.")
    if not spec.paused:
        if spec.backend:
            settings.backend(spec.backend)
        if spec.directory and not (os.path.isabs(spec.directory) and os.path.isdir(spec.directory)):
            raise UsageError(f"The directory {spec.directory} does not exist, or is not an absolute path.")
        if spec.budget:
            capped = intake.settings_for(runtime, spec.model, settings)
            await intake.require_prices(runtime, capped.model_copy(update={"budget": BudgetSettings(turn=spec.budget)}))
        if deliver.startswith("session:"):
            await sessions.get(tx, deliver.removeprefix("session:"), owner)
    zone = zone_named(spec.timezone or settings.jobs.timezone)
    name = (
        sessions.title_from(tx, spec.name, 200)
        or sessions.title_from(tx, spec.prompt or spec.command, 40)
        or "workflow"
    )
    name = name.replace("/", "-")  # it must fit into a route's path
    script = spec.script and await starting.checked(runtime, spec.script)
    return spec.model_copy(update={"name": name, "script": script, "timezone": zone.key, "deliver": deliver})
