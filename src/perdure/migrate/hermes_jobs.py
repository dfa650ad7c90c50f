"""The scheduled jobs of a Hermes home, and their scripts."""

import os
import shlex
from datetime import datetime
from pathlib import Path

from perdure.core.markers import SILENT
from perdure.migrate.files import add_scripts, document, listed, table
from perdure.migrate.import_plan import WORKSPACE, ImportPlan, PlannedJob, Table
from perdure.schemas.jobs import JobOptions

_SCRIPTS = "hermes-scripts"
_NOT_MOVED = ("context_from", "model", "provider", "base_url")
_GATE = b"wakeAgent"  # with which a script tells Hermes that there is nothing to report


def read(found: ImportPlan, zone: str, environment: dict[str, str]) -> None:
    with found.reading(folder := found.path / "scripts"):
        add_scripts(found, folder, _SCRIPTS)
    with found.reading(file := found.path / "cron/jobs.json"):
        jobs = document(file)
        if not isinstance(jobs, list):
            jobs = listed(jobs.get("jobs"))
        for job in jobs:
            with found.reading(f"job {job.get('name') or job.get('id')}"):
                _job(found, job, zone, environment)


def _job(found: ImportPlan, job: Table, zone: str, environment: dict[str, str]) -> None:
    name = job.get("name") or job["id"]
    repeat = table(job, "repeat")
    runs_left = 0
    if repeat.get("times"):
        runs_left = int(repeat["times"]) - int(repeat.get("completed") or 0)
        if runs_left < 1:
            found.skip(f"job {name}", "It has had all its runs.")
            return
    script = _script_in_workspace(job)
    if (job.get("no_agent") or script) and script not in found.files:
        found.skip(f"job {name}", "Its script is not among those in the folder scripts.")
        return
    deliver, *others = _destinations(job, environment)
    options = JobOptions(timezone=zone, repeat=runs_left, directory=job.get("workdir") or "", deliver=deliver)
    prompt = ""
    if job.get("no_agent"):
        options["command"] = _command(script)
        if _GATE in found.files[script]:
            found.skip(
                f"wakeAgent in the script of job {name}", "Whatever it prints is delivered. Have it print nothing."
            )
    else:
        options["skills"] = listed(job.get("skills") or job.get("skill"))
        prompt = _prompt(found, job, options["skills"], script)
    next_run = datetime.fromisoformat(job["next_run_at"]) if job.get("next_run_at") else None
    found.jobs.append(
        PlannedJob(
            key=f"hermes:{job.get('id') or name}",
            name=name,
            schedule=_when(job["schedule"]),
            prompt=prompt,
            options=options,
            next_run=next_run if next_run and next_run.tzinfo else None,
            tells_offset=True,
            is_off=job.get("enabled") is False,
        )
    )
    if job.get("enabled_toolsets"):
        found.skip_limit(f"job {name}: enabled_toolsets", "Set it with `perdure cron edit NAME --tool`.")
    lost = {key: job.get(key) or None for key in _NOT_MOVED}
    found.skip_rest(f"job {name}", lost | {"further places to deliver to": others or None}, "")


def _script_in_workspace(job: Table) -> str:
    """Hermes runs only what is in its folder of scripts, whether a job names it from there or in full."""
    if not (script := str(job.get("script") or "")):
        return ""
    if script.startswith(("/", "~")):
        script = script.partition("/scripts/")[2]
    return os.path.normpath(f"{_SCRIPTS}/{script}")


def _command(script: str) -> str:
    path = Path(script)
    interpreter = "bash" if path.suffix.lower() in (".sh", ".bash") else "python3"
    return f"(cd {WORKSPACE}/{shlex.quote(str(path.parent))} && {interpreter} {shlex.quote(f'./{path.name}')})"


def _prompt(found: ImportPlan, job: Table, skills: list[str], script: str) -> str:
    prompt = str(job.get("prompt") or "")
    if skills and not prompt:
        prompt = f"Use the skills {', '.join(skills)}."
    if not script:
        return prompt
    first = f"First run this command. What it prints is the data for the task.\n\n    {_command(script)}\n"
    if _GATE in found.files[script]:
        first += f'\nIf it ends with {{"wakeAgent": false}}, do nothing more, and reply with only {SILENT}.\n'
        advice = "The model now runs the script, at every run. `perdure cron edit NAME --when-changed` spares it."
        found.skip(f"wakeAgent in the script of job {job.get('name') or job['id']}", advice)
    return f"{first}\n{prompt}"


def _when(schedule: Table) -> str:
    if schedule["kind"] == "interval":
        return f"every {schedule['minutes']}m"
    if schedule["kind"] != "cron":
        return str(schedule["run_at"])
    fields = str(schedule["expr"]).split()
    return " ".join(fields[:5] if len(fields) == 6 and fields[5].isdigit() else fields)  # the last counts seconds


def _destinations(job: Table, environment: dict[str, str]) -> list[str]:
    places = []
    for place in ",".join(map(str, listed(job.get("deliver") or "local"))).split(","):
        platform, _, chat = place.strip().partition(":")
        if platform == "origin" and (origin := table(job, "origin")):
            platform = origin["platform"]
            chat = ":".join(str(origin[key]) for key in ("chat_id", "thread_id") if origin.get(key))
        elif platform == "origin":
            platform = "local"
        chat = chat or environment.get(f"{platform.upper()}_HOME_CHANNEL", "")
        if platform in ("telegram", "slack"):
            chat = chat.replace(":", "/")
        elif platform == "discord":  # a thread is a channel of its own
            chat = chat.rpartition(":")[2]
        places.append(f"{platform}:{chat}" if chat else platform)
    return places
