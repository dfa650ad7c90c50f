"""Running the curator, reading its reports, and undoing a run."""

import time
from typing import Annotated

from pydantic import BaseModel, Field

from perdure.core import settings as config
from perdure.learning import changes, curator
from perdure.learning.changes import Author
from perdure.learning.skills import library
from perdure.service.routing import Caller, route
from perdure.store import changes as log
from perdure.store import curator as runs
from perdure.store.database import Row


class NewRun(BaseModel):
    dry_run: bool = False


class Merger(BaseModel):
    skill: str = Field(max_length=200)
    into: str = Field(max_length=200)


async def _report(caller: Caller, row: Row) -> Row:
    made = await log.recent(caller.db, caller.owner, 100_000, run=row["id"])
    return {
        **{name: row[name] for name in ("id", "dry_run", "error", "created_at")},
        "status": "failed" if row["error"] else "completed" if row["finished_at"] else "running",
        "changes": row["plan"] or [changes.view(each) for each in reversed(made)],
    }


@route("POST", "/v1/curator/runs")
async def start_run(caller: Caller, body: NewRun) -> Row:
    run = await runs.add(caller.db, caller.owner, config.snapshot(config.load(caller.runtime.home)), body.dry_run)
    await caller.db.notify(runs.TOPIC)
    return await _report(caller, await runs.get(caller.db, run))


@route("GET", "/v1/curator/runs")
async def list_runs(caller: Caller) -> list[Row]:
    return [await _report(caller, row) for row in await runs.recent(caller.db, caller.owner)]


@route("GET", "/v1/curator/runs/{run}")
async def show_run(caller: Caller, run: str, wait: Annotated[float, Field(ge=0, le=300)] = 0) -> Row:
    """A run's report, after waiting up to `wait` seconds for it to end."""
    deadline = time.monotonic() + wait
    with caller.runtime.notifications.subscribe(f"{runs.TOPIC}:{run}") as endings:
        while not (row := await runs.get(caller.db, run, caller.owner))["finished_at"] and time.monotonic() < deadline:
            await endings.take(1)
    return await _report(caller, row)


@route("POST", "/v1/curator/runs/{run}/undo")
async def undo_run(caller: Caller, run: str) -> Row:
    row = await runs.get(caller.db, run, caller.owner)
    async with caller.db.transaction() as tx:
        await curator.undo(tx, caller.owner, run)
    return await _report(caller, row)


@route("POST", "/v1/skills/merge")
async def merge_skills(caller: Caller, body: Merger) -> Row:
    """Fold one skill into another, on the owner's word."""
    async with caller.db.transaction() as tx:
        await log.lock(tx, caller.owner)
        row, into = [await library.usable(tx, caller.owner, name, library.STORED) for name in (body.skill, body.into)]
        reason = f"You merged it into {into['name']}."
        return changes.view(await curator.merge(tx, Author(caller.owner, "user"), row, into, reason))
