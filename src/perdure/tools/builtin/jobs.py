"""The jobs toolset: work that runs later, or again and again."""

import json
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from perdure.core.errors import NotFoundError
from perdure.core.schedules import Schedule
from perdure.jobs import definitions
from perdure.jobs import runs as job_runs
from perdure.schemas.jobs import NewJob, Overlap
from perdure.store import calls, jobs, turns
from perdure.store.database import Transaction
from perdure.store.jobs import JobLimits, JobRecord
from perdure.tools import paging, registry, watching
from perdure.tools.context import ToolContext
from perdure.tools.tool import ToolError, tool, validated_as

Action = Literal["create", "list", "update", "pause", "resume", "run", "remove", "history"]
_SCHEDULES = 'A cron line, "every 30m", "in 2h", an ISO time, or "on EVENT", "on file:PATH", "on job:NAME".'


# `sandbox` runs it on the session's host, where a job's directory is checked and its file is watched.
@tool("jobs", "resume", sandbox=True, available=lambda turn: turn.kind != "job")
async def cronjob(
    ctx: ToolContext,
    action: Annotated[Action, "create needs prompt and schedule; all others but list need job_id."],
    job_id: Annotated[str, "Its id or name."] = "",
    prompt: Annotated[str | None, "Complete in itself: a run does not see this conversation."] = None,
    schedule: Annotated[str | None, _SCHEDULES] = None,
    name: Annotated[str | None, "A short name for the job."] = None,
    timezone: Annotated[str | None, "An IANA zone."] = None,
    skills: Annotated[list[str] | None, "Names of skills to show each run."] = None,
    repeat: Annotated[int | None, "End after this many runs."] = None,
    catch_up: Annotated[str | None, 'After downtime: latest, all, skip, or a limit such as "6h".'] = None,
    overlap: Annotated[Overlap | None, "What to do when a run is due while the last still runs."] = None,
    deliver: Annotated[str | None, "origin (this chat; the default), local (history only) or PLATFORM:CHAT."] = None,
    when_changed: Annotated[str | None, "A command. A run costs a model call only if its output has changed."] = None,
    see_last: Annotated[bool | None, "Show each run the last one's result."] = None,
) -> str:
    """Schedule a reminder or a recurring task (cron job), or manage the scheduled ones."""
    named = {"prompt": prompt, "schedule": schedule, "name": name, "timezone": timezone, "skills": skills}
    rules = {"repeat": repeat, "catch_up": catch_up, "overlap": overlap, "deliver": deliver}
    watch = {"when_changed": when_changed, "see_last": see_last}
    given = {key: value for key, value in (named | rules | watch).items() if value is not None}
    if schedule and (event := Schedule.parse(schedule, "UTC", datetime.now(UTC)).event):
        watching.require_right(ctx.turn, ctx.session, event)
    if when_changed:
        if not registry.permitted(registry.built_in()["terminal"], ctx.turn):
            raise ToolError("when_changed needs the terminal, which is not allowed in this turn.")
        await ctx.require_approval(f"before each run: {when_changed}", "has a job run a command again and again")
    if deliver == "origin":
        given["deliver"] = _origin(ctx)
    elif deliver not in (None, "local", _origin(ctx)):
        await ctx.require_approval(f"deliver to {deliver}", "sends a job's results to another chat")
    async with turns.hold(ctx.runtime.db, ctx.ref) as (tx, _):
        # The answer is noted in the transaction that acts, so that a retry acts no second time.
        if not (answer := (await calls.get(tx, ctx.call.id)).notes.get("answer")):
            answer = json.dumps(await _act(ctx, tx, action, job_id, given), ensure_ascii=False, default=str)
            await calls.note(tx, ctx.call.id, "answer", answer)
    return answer


async def _act(ctx: ToolContext, tx: Transaction, action: Action, job_id: str, given: dict[str, Any]) -> Any:
    turn = ctx.turn
    profile = ctx.turn.profile
    # What the model writes runs with no more rights than this turn has, and never with approvals waived.
    rights = {"tools": profile.tools, "risky": "deny" if profile.risky == "deny" else "ask", "backend": turn.backend}
    limits = JobLimits(without=profile.without, recall=profile.recall, learn=profile.learn)
    if action == "list":
        return [_brief(ctx, job) for job in await jobs.of_owner(tx, turn.owner) if _visible(ctx, job)]
    if action == "create":
        place = {"directory": ctx.session.directory, "model": ctx.session.model, "environment": turn.environment}
        if ctx.session.directory == str(ctx.runtime.home.path / "workspaces" / turn.owner):
            del place["directory"]  # the default, which may not have been made yet
        new = validated_as(NewJob, {"deliver": _origin(ctx)} | place | given | rights)
        return _brief(ctx, await definitions.create(ctx.runtime, tx, turn.owner, new, limits))
    if not job_id:
        raise ToolError(f"{action} needs job_id. The action 'list' shows the jobs.")
    job = await jobs.named(tx, turn.owner, job_id)
    if not _visible(ctx, job):
        raise NotFoundError(f"No job {job_id!r} was made in this chat.")
    if action == "history":
        limit = paging.limit_for(ctx, 10)
        runs = await jobs.runs(tx, turn.owner, job.id, limit + 1)
        if len(runs) > limit:
            paging.cut_short(ctx, f"Only the latest {limit} runs are shown. Called from execute_code, it gives more.")
        return [{key: paging.clipped(ctx, str(value), 2000) for key, value in run if value} for run in runs[:limit]]
    if action == "remove":
        await jobs.remove(tx, job.id)
        return {"removed": job.id}
    if action == "run":
        started = await job_runs.start(ctx.runtime, tx, job, await jobs.now(tx), manual_key=ctx.call.id)
        return {"started": started.id}
    if action != "update":
        return _brief(ctx, await definitions.edit(ctx.runtime, tx, job, {"paused": action == "pause"}))
    if not given.keys() & {"prompt", "skills", "when_changed"}:
        return _brief(ctx, await definitions.edit(ctx.runtime, tx, job, given))
    if job.tools is not None:
        rights["tools"] = [each for each in job.tools if profile.tools is None or each in profile.tools]
    if turn.backend == "local":
        rights["backend"] = job.backend
    if job.risky == "deny":
        rights["risky"] = "deny"
    limits = JobLimits(
        without=sorted({*limits.without, *job.limits.without}),
        recall=limits.recall and job.limits.recall,
        learn=limits.learn and job.limits.learn,
    )
    return _brief(ctx, await definitions.edit(ctx.runtime, tx, job, given | rights, limits))


def _origin(ctx: ToolContext) -> str:
    return ctx.turn.profile.extra.deliver or f"session:{ctx.session.root_id}"


def _visible(ctx: ToolContext, job: JobRecord) -> bool:
    """A chat that may not read the owner's history, such as a group, sees only the jobs that report to it."""
    return ctx.turn.profile.recall or job.deliver == _origin(ctx)


def _brief(ctx: ToolContext, job: JobRecord) -> dict[str, Any]:
    texts = {name: paging.clipped(ctx, getattr(job, name), 500) for name in ("prompt", "command", "script")}
    shown = job.public().model_dump(mode="json") | texts
    return {name: value for name, value in shown.items() if value}
