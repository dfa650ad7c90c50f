"""Making, changing and showing jobs, for the routes and the cronjob tool alike."""

import os
import re
from datetime import datetime
from typing import Any

from pydantic import ValidationError

from perdure.core import settings as config
from perdure.core.errors import LimitError, UsageError
from perdure.core.schedules import Schedule, duration, zone_named
from perdure.core.secrets import is_secret
from perdure.core.settings.budget import BudgetSettings
from perdure.core.text import one_line
from perdure.runtime import intake
from perdure.runtime.process import Runtime
from perdure.schemas.jobs import JobSpec, NewJob
from perdure.store import jobs, sessions
from perdure.store.database import Row, Transaction

MAX_JOBS = 1000


def schedule_of(job: Row) -> Schedule:
    return Schedule.parse(job["schedule"], job["timezone"], job["anchor"])


def view(job: Row) -> dict[str, Any]:
    schedule = schedule_of(job)
    due = job["next_at"]
    return {name: job[name] for name in ("id", *JobSpec.model_fields)} | {
        "kind": schedule.kind,
        "state": "paused" if job["paused"] else "scheduled" if due else "done",
        "next_at": schedule.shown(due) if due and not job["paused"] else None,
        "last_status": job.get("last_status"),
        "created_at": schedule.shown(job["created_at"]),
    }


async def create(runtime: Runtime, tx: Transaction, owner: str, new: NewJob, limits: Row | None = None) -> Row:
    if known := await jobs.with_key(tx, owner, new.key):
        return known
    if await jobs.count(tx, owner) >= MAX_JOBS:
        raise LimitError(f"There are {MAX_JOBS:,} jobs already. Remove some with `perdure cron rm`.")
    columns = await _checked(runtime, tx, owner, new)
    columns |= _timing(new.schedule, columns["timezone"], await jobs.now(tx), new.paused)
    environment = {
        name: value
        for name, value in new.environment.items()
        if not is_secret(name, value) and runtime.secrets.redact(value) == value
    }
    return await jobs.add(tx, owner, columns | {"key": new.key, "environment": environment, "limits": limits or {}})


async def edit(runtime: Runtime, tx: Transaction, job: Row, changes: dict[str, Any], limits: Row | None = None) -> Row:
    """Change a locked job. Times that passed during a pause are not made up for, except a one-off's."""
    try:
        spec = JobSpec.model_validate({name: job[name] for name in JobSpec.model_fields} | changes)
    except ValidationError as error:
        raise UsageError(config.describe(error)) from error
    now = await jobs.now(tx)
    columns = await _checked(runtime, tx, job["owner"], spec)
    moved = columns["timezone"] != job["timezone"] and schedule_of(job).kind == "cron"
    if spec.schedule != job["schedule"] or moved or (not job["next_at"] and changes.keys() & {"schedule", "repeat"}):
        columns |= _timing(spec.schedule, columns["timezone"], now, spec.paused)
    elif job["paused"] and not spec.paused and job["next_at"]:
        columns["next_at"] = next(schedule_of(job).after(now), job["next_at"])
    await jobs.change(tx, job["id"], columns | ({} if limits is None else {"limits": limits}))
    await jobs.resync(tx, [job["id"]])
    return job | columns


def _timing(text: str, zone: str, now: datetime, paused: bool) -> Row:
    schedule = Schedule.parse(text, zone, now)
    due = next(schedule.after(now), None)
    if not due and not (paused and schedule.kind == "once"):
        raise UsageError(f"{text!r} never comes due. It is now {schedule.shown(now)}.")
    return {"schedule": schedule.text, "anchor": now, "next_at": due or schedule.start}


async def _checked(runtime: Runtime, tx: Transaction, owner: str, spec: JobSpec) -> Row:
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
    prompt = runtime.secrets.redact(spec.prompt)
    zone = zone_named(spec.timezone or settings.jobs.timezone)
    name = one_line(runtime.secrets.redact(spec.name), 200) or one_line(prompt, 40)
    name = name.replace("/", "-")  # it must fit into a route's path
    given = spec.model_dump(include=set(JobSpec.model_fields))
    return given | {"prompt": prompt, "name": name, "timezone": zone.key, "deliver": deliver}
