"""cron."""

import os
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import Annotated, Literal, cast

from cyclopts import App, Parameter

from perdure.cli import new_home
from perdure.cli.output import (
    Flag,
    Json,
    Row,
    print_json,
    print_list,
    print_markdown,
    print_result,
    tell,
)
from perdure.client import SyncClient
from perdure.client.events import ApprovalRequest, payload_of
from perdure.core import settings as config
from perdure.core.errors import UsageError
from perdure.core.home import Home
from perdure.core.schedules import Schedule, moment, zone_named
from perdure.core.secrets import shareable_environment
from perdure.core.text import read_text
from perdure.schemas.jobs import Job, JobChange, JobOptions, JobRun, Overlap

app = App(name="cron")
_MOST_TIMES = 10_000


@Parameter(name="*")
@dataclass(kw_only=True)
class Options:
    """What a job may set besides its schedule and prompt.

    Parameters
    ----------
    command
        In place of a prompt: run this, with no model. Its output is the result.
    workflow
        In place of a prompt: run this workflow script.
    when_changed
        Run this command first, and wake the model only if its output has changed.
    see_last
        Show the model the job's last result.
    name
        What to call the job. Commands take it in place of the id.
    timezone
        An IANA zone, such as Europe/Berlin.
    deliver
        PLATFORM:CHAT, or local to keep results only in the history.
    catch_up
        After downtime: latest (the default), all, skip, or how late a run may still start, such as 6h.
    overlap
        What to do while the last run is still going. The default is skip.
    repeat
        End after this many runs.
    skills
        A skill to put in front of the model. May be repeated.
    tools
        Allow only this tool or toolset. May be repeated.
    backend
        Where commands run: local, or a name from config.toml.
    model
        PROVIDER, PROVIDER/NAME or NAME, in place of the configured model.
    directory
        Where it works. By default, where it was added.
    budget
        Dollars that each run may spend before it asks, in place of budget.turn. 0 removes it.
    risky
        What happens to risky commands. The default is to ask you, and to deny on timeout.
    """

    command: str | None = None
    workflow: Path | None = None
    when_changed: str | None = None
    see_last: bool | None = None
    name: str | None = None
    timezone: Annotated[str | None, Parameter(name=["--tz", "--timezone"])] = None
    deliver: str | None = None
    catch_up: str | None = None
    overlap: Overlap | None = None
    repeat: int | None = None
    skills: Annotated[list[str] | None, Parameter(name="--skill", negative="--no-skills")] = None
    tools: Annotated[list[str] | None, Parameter(name="--tool", negative="")] = None
    backend: str | None = None
    model: str | None = None
    directory: Path | None = None
    budget: float | None = None
    risky: Literal["ask", "allow", "deny"] | None = None

    def given(self) -> JobOptions:
        named = {name: value for name, value in vars(self).items() if value is not None and name != "workflow"}
        given = cast(JobOptions, named)
        if self.workflow:
            given["script"] = read_text(self.workflow)
        if self.directory:
            given["directory"] = str(self.directory.expanduser().resolve())
        if self.budget == 0:
            given["budget"] = None
        return given


@app.command
def add(
    schedule: str, prompt: str = "", *, options: Options | None = None, paused: Flag = False, json: Json = False
) -> None:
    """Schedule a job. SCHEDULE is a cron line, "every 30m", "in 2h", an ISO time, or "on EVENT".

    Parameters
    ----------
    prompt
        What the agent is to do at each run.
    paused
        Add it without letting it come due.
    """
    options = options or Options()
    zone = _zone(options.timezone)
    Schedule.parse(schedule, zone, datetime.now(UTC))
    given = options.given()
    given.setdefault("directory", os.getcwd())
    if options.workflow:
        given.setdefault("name", options.workflow.stem)
    given.update({"timezone": zone, "paused": paused})
    new_home.write_defaults(Home.find(), options.model)
    with SyncClient() as client:
        client.hand_over_keys()
        _report(client.jobs.add(schedule, prompt, environment=shareable_environment(), **given), json)


@app.command(name="list")
def list_jobs(*, json: Json = False) -> None:
    """List the jobs."""
    with SyncClient() as client:
        jobs = client.jobs.list()
    print_list(jobs, [_job_row(job) for job in jobs], json, "No jobs yet. Add one with `perdure cron add`.")


def _job_row(job: Job) -> Row:
    return {
        "id": job.id,
        "name": job.name,
        "schedule": job.schedule,
        "timezone": job.timezone,
        "state": job.state,
        # The time stands beside the job's zone, so it stays in that zone.
        "next": job.next_at and job.next_at.strftime("%Y-%m-%d %H:%M"),
        "last status": job.last_status,
    }


@app.command
def edit(
    job: str,
    *,
    schedule: str | None = None,
    prompt: str | None = None,
    options: Options | None = None,
    json: Json = False,
) -> None:
    """Change a job, named by its id or name.

    Parameters
    ----------
    schedule
        A new schedule, in any form that `cron add` takes.
    prompt
        A new prompt.
    """
    changes = JobChange()
    if options:
        changes = cast(JobChange, options.given())
    if schedule is not None:
        changes["schedule"] = schedule
    if prompt is not None:
        changes["prompt"] = prompt
    if not changes:
        raise UsageError("Nothing to change. `perdure cron edit --help` lists the options.")
    _change(job, changes, json)


@app.command
def pause(job: str, *, json: Json = False) -> None:
    """Stop a job from coming due.

    Parameters
    ----------
    job
        Its id or its name.
    """
    _change(job, {"paused": True}, json)


@app.command
def resume(job: str, *, json: Json = False) -> None:
    """Let a paused job come due again.

    Parameters
    ----------
    job
        Its id or its name.
    """
    _change(job, {"paused": False}, json)


@app.command
def run(job: str, *, detach: Flag = False, json: Json = False) -> int:
    """Run a job now, and wait for its reply.

    Parameters
    ----------
    job
        Its id or its name.
    detach
        Return as soon as the run is queued.
    """
    with SyncClient() as client:
        client.hand_over_keys()
        turn = client.jobs.run(job)
        tell(f"Started {turn.turn}.")
        if not detach:
            for event in client.follow(turn.turn):
                payload = payload_of(event)
                if isinstance(payload, ApprovalRequest):
                    tell(f"Waiting for `perdure approve {payload.id}`: {payload.subject}")
        turn = client.turn(turn.turn)
    if json:
        print_json(turn)
    elif turn.reply:
        print_markdown(turn.reply)
    elif turn.ended:
        tell(turn.error or f"The run was {turn.status}.")
    return int(turn.status in ("failed", "cancelled"))


@app.command
def rm(job: str, *, json: Json = False) -> None:
    """Remove a job. The sessions of its runs stay.

    Parameters
    ----------
    job
        Its id or its name.
    """
    with SyncClient() as client:
        _report(client.jobs.remove(job), json)


@app.command
def history(job: str | None = None, *, limit: int = 20, json: Json = False) -> None:
    """Show the runs and misses of one job, or of all.

    Parameters
    ----------
    job
        Its id or its name.
    limit
        How many to list.
    """
    with SyncClient() as client:
        runs = client.jobs.runs(job, limit=limit)
    print_list(runs, [_run_row(each) for each in runs], json, "No runs yet.")


def _run_row(run: JobRun) -> Row:
    status: str = run.status
    if run.late and run.turn:
        status += ", late"
    result = run.error or run.reply or run.note
    return {"job": run.job, "due": run.due_at, "status": status, "session": run.session, "result": result}


@app.command(name="next")
def next_times(
    schedule: str, *, tz: str | None = None, after: str | None = None, count: int = 5, json: Json = False
) -> None:
    """Show when a job with this schedule would fire.

    Parameters
    ----------
    tz
        An IANA zone, such as Europe/Berlin.
    after
        An ISO time, read in that zone unless it has an offset. By default, now.
    count
        How many times to show.
    """
    if not 1 <= count <= _MOST_TIMES:
        raise UsageError(f"--count is between 1 and {_MOST_TIMES:,}.")
    zone = _zone(tz)
    start = datetime.now(UTC)
    if after:
        start = moment(after, zone_named(zone))
    parsed = Schedule.parse(schedule, zone, start)
    times = [parsed.shown(time) for time in islice(parsed.after(start), count)]
    if times or json:
        print_result(times, "\n".join(times), json)
    else:
        tell("It never comes due.")


def _zone(given: str | None) -> str:
    return zone_named(given or config.load(Home.find()).jobs.timezone).key


def _change(job: str, changes: JobChange, as_json: bool) -> None:
    with SyncClient() as client:
        _report(client.jobs.edit(job, **changes), as_json)


def _report(job: Job, as_json: bool) -> None:
    state = f"is {job.state}"
    if job.kind == "event" and job.state == "scheduled":
        state = f"runs {job.schedule}"
    elif job.next_at:
        state = f"next runs at {job.next_at.isoformat()}"
    print_result(job, f"Job {job.id} ({job.name}) {state}.", as_json)
