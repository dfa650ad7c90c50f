"""cron."""

import os
import uuid
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import App, Parameter

from perdure.cli.output import Flag, Json, print_json, print_markdown, print_rows, say, tell
from perdure.client import SyncClient, segment
from perdure.core import settings as config
from perdure.core.errors import UsageError
from perdure.core.home import Home
from perdure.core.schedules import Schedule, moment, zone_named
from perdure.core.secrets import shareable_environment
from perdure.schemas.jobs import Overlap

app = App(name="cron")
_MOST_TIMES = 10_000


@Parameter(name="*")
@dataclass(kw_only=True)
class Options:
    """What a job may set besides its schedule and prompt.

    Parameters
    ----------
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
    directory
        Where it works. By default, where it was added.
    budget
        Dollars that each run may spend before it asks, in place of budget.turn. 0 removes it.
    risky
        What happens to risky commands. The default is to ask you, and to deny on timeout.
    """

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

    def given(self) -> dict[str, Any]:
        place = {"directory": str(self.directory.expanduser().resolve())} if self.directory else {}
        given = {name: value for name, value in vars(self).items() if value is not None} | place
        return given | {"budget": None} if self.budget == 0 else given


@app.command
def add(
    schedule: str, prompt: str, *, options: Options | None = None, paused: Flag = False, json: Json = False
) -> None:
    """Schedule a job. SCHEDULE is a cron line, "every 30m", "in 2h" or an ISO time."""
    given = options.given() if options else {}
    given["timezone"] = _zone(given.get("timezone"))
    Schedule.parse(schedule, given["timezone"], datetime.now(UTC))
    environment = shareable_environment()
    body = {"schedule": schedule, "prompt": prompt, "paused": paused, "directory": os.getcwd()} | given
    with SyncClient() as client:
        client.hand_over_keys()
        body |= {"key": uuid.uuid4().hex, "environment": environment}
        _report(client.request("POST", "/v1/jobs", body, repeatable=True), json)


@app.command(name="list")
def list_jobs(*, json: Json = False) -> None:
    """List the jobs."""
    with SyncClient() as client:
        jobs = client.get("/v1/jobs")
    # The time stands beside the job's zone, so it stays in that zone.
    rows = jobs if json else [job | {"next": (job["next_at"] or "")[:16].replace("T", " ")} for job in jobs]
    columns = ["id", "name", "schedule", "timezone", "state", "next", "last_status"]
    print_rows(rows, columns, json, "No jobs yet. Add one with `perdure cron add`.")


@app.command
def edit(
    job: str,
    *,
    schedule: str | None = None,
    prompt: str | None = None,
    options: Options | None = None,
    json: Json = False,
) -> None:
    """Change a job, named by its id or name."""
    changes = {name: value for name, value in (("schedule", schedule), ("prompt", prompt)) if value is not None}
    if not (changes := changes | (options.given() if options else {})):
        raise UsageError("Nothing to change. `perdure cron edit --help` lists the options.")
    _change(job, changes, json)


@app.command
def pause(job: str, *, json: Json = False) -> None:
    """Stop a job from coming due."""
    _change(job, {"paused": True}, json)


@app.command
def resume(job: str, *, json: Json = False) -> None:
    """Let a paused job come due again."""
    _change(job, {"paused": False}, json)


@app.command
def run(job: str, *, detach: Flag = False, json: Json = False) -> int:
    """Run a job now, and wait for its reply."""
    with SyncClient() as client:
        client.hand_over_keys()
        path = f"/v1/jobs/{segment(job)}/run"
        turn = client.turn(client.request("POST", path, query={"key": uuid.uuid4().hex}, repeatable=True)["turn"])
        tell(f"Started {turn.turn}.")
        for event in () if detach else client.follow(turn.turn):
            if event.kind == "approval":
                tell(f"Waiting for `perdure approve {event.data['id']}`: {event.data['subject']}")
        turn = client.turn(turn.turn)
    if json:
        print_json(vars(turn))
    elif turn.reply:
        print_markdown(turn.reply)
    elif turn.ended:
        tell(turn.error or f"The run was {turn.status}.")
    return int(turn.status in ("failed", "cancelled"))


@app.command
def rm(job: str, *, json: Json = False) -> None:
    """Remove a job. The sessions of its runs stay."""
    with SyncClient() as client:
        _report(client.request("DELETE", f"/v1/jobs/{segment(job)}"), json)


@app.command
def history(job: str | None = None, *, limit: int = 20, json: Json = False) -> None:
    """Show the runs and misses of one job, or of all."""
    with SyncClient() as client:
        runs = client.get(f"/v1/jobs/{segment(job)}/runs" if job else "/v1/job-runs", limit=limit)
    for each in [] if json else runs:
        each["result"] = each["error"] or each["reply"] or each["note"]
        each["status"] += ", late" if each["late"] and each["turn"] else ""
    print_rows(runs, ["job", "due_at", "status", "session", "result"], json, "No runs yet.")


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
    """
    if not 1 <= count <= _MOST_TIMES:
        raise UsageError(f"--count is between 1 and {_MOST_TIMES:,}.")
    zone = _zone(tz)
    start = moment(after, zone_named(zone)) if after else datetime.now(UTC)
    parsed = Schedule.parse(schedule, zone, start)
    times = [parsed.shown(time) for time in islice(parsed.after(start), count)]
    if json:
        return print_json(times)
    if times:
        return say("\n".join(times))
    return tell("It never comes due.")


def _zone(given: str | None) -> str:
    return zone_named(given or config.load(Home.find()).jobs.timezone).key


def _change(job: str, changes: dict[str, Any], as_json: bool) -> None:
    with SyncClient() as client:
        _report(client.request("PATCH", f"/v1/jobs/{segment(job)}", changes, repeatable=True), as_json)


def _report(job: dict[str, Any], as_json: bool) -> None:
    if as_json:
        return print_json(job)
    state = f"next runs at {job['next_at']}" if job["next_at"] else f"is {job['state']}"
    return say(f"Job {job['id']} ({job['name']}) {state}.")
