"""OpenClaw's scheduled jobs, and its heartbeat."""

import re
import shlex
from datetime import UTC, datetime

from perdure.core.markers import SILENT
from perdure.migrate.files import document, listed, table
from perdure.migrate.import_plan import ImportPlan, PlannedJob, Table
from perdure.migrate.openclaw_state import State
from perdure.schemas.jobs import JobOptions

_TARGET = re.compile(r"(?:(?:telegram|channel|group|user):)*([\w+-]+)(?::topic:(\d+))?")
_HEARTBEAT = f"Go through this list. If nothing needs the user's attention, reply with only {SILENT}."


def read(found: ImportPlan, state: State) -> None:
    """After an upgrade the old file may still be there, with the same jobs."""
    older = listed(table(document(found.path / "cron/jobs.json")).get("jobs"))
    newer = {job["id"] for job in state.jobs}
    for job in [*state.jobs, *(job for job in older if job.get("id") not in newer)]:
        name = job.get("name") or job.get("id") or ""
        with found.reading(f"job {name}"):
            _job(found, job, name)


def _job(found: ImportPlan, job: Table, name: str) -> None:
    schedule = job["schedule"]
    payload = job["payload"]
    prompt = payload.get("message") or payload.get("text") or ""
    kind = schedule["kind"]
    if kind not in ("at", "every", "cron"):
        found.skip(f"job {name}", f"Perdure has no schedule of the kind {kind}.")
        return
    if not prompt and payload.get("kind") != "command":
        found.skip(f"job {name}", f"It is neither a message nor a command, but of the kind {payload.get('kind')}.")
        return
    due = table(job, "state").get("nextRunAtMs") or schedule.get("anchorMs")
    # Without a zone of its own it ran in the machine's, which is most likely the user's.
    zone = schedule.get("tz") or ("" if due else found.settings.get(("jobs", "timezone"), ""))
    options = JobOptions(timezone=zone, deliver=_destination(found, name, table(job, "delivery")))
    if not prompt:
        options |= {"command": shlex.join(payload["argv"]), "directory": payload.get("cwd") or ""}
    found.jobs.append(
        PlannedJob(
            key=f"openclaw:{job.get('id') or name}",
            name=name,
            schedule=_when(schedule),
            prompt=prompt,
            options=options,
            next_run=datetime.fromtimestamp(due / 1000, UTC) if due else None,
            is_off=job.get("enabled") is False,
        )
    )
    found.skip_rest(f"job {name}", payload, "kind message text argv cwd")
    found.skip_rest(f"job {name}", {"trigger": job.get("trigger")}, "")


def _destination(found: ImportPlan, name: str, delivery: Table) -> str:
    mode = delivery.get("mode", "none")
    channel = delivery.get("channel")
    chat = _TARGET.fullmatch(str(delivery.get("to") or ""))
    if mode == "none":
        return ""
    is_a_discord_user = channel == "discord" and str(delivery.get("to")).startswith("user:")
    if mode == "announce" and channel not in (None, "last"):
        if chat and not is_a_discord_user:
            thread = chat[2] or delivery.get("threadId")
            return (
                f"{channel}:{chat[1]}/{thread}" if thread and channel != "discord" else f"{channel}:{thread or chat[1]}"
            )
        if not delivery.get("to"):
            return str(channel)
    found.skip(f"where job {name} delivers", "Name a chat with `perdure cron edit NAME --deliver`.")
    return ""


def _when(schedule: Table) -> str:
    if schedule["kind"] == "every":
        return f"every {int(schedule['everyMs']) // 1000}s"
    if schedule["kind"] != "at":
        fields = str(schedule["expr"]).split()
        return " ".join(fields[1:] if len(fields) == 6 and fields[0] == "0" else fields)  # the first counts seconds
    if "atMs" in schedule:
        return datetime.fromtimestamp(schedule["atMs"] / 1000, UTC).isoformat()
    moment = datetime.fromisoformat(schedule["at"])
    return moment.replace(tzinfo=moment.tzinfo or UTC).isoformat()


def add_heartbeat(found: ImportPlan, checklist: str, settings: Table) -> None:
    """A checklist of only headings and empty items is how OpenClaw's heartbeat is left unused."""
    if not any(re.sub(r"^#.*|^[-*+\[\] xX]*$|^```.*", "", line.strip()) for line in checklist.splitlines()):
        found.skip_rest("agents.defaults.heartbeat", settings, "")
        return
    every = str(settings.get("every") or "30m")
    is_off = not re.search("[1-9]", every)
    delivery = {"mode": "announce", "channel": settings.get("target"), "to": settings.get("to")}
    if settings.get("target") == "none":
        delivery = {}
    found.jobs.append(
        PlannedJob(
            key="openclaw:heartbeat",
            name="heartbeat",
            schedule=f"every {'30m' if is_off else every}",
            prompt=f"{_HEARTBEAT}\n\n{checklist.strip().replace('HEARTBEAT_OK', SILENT)}",
            options=JobOptions(deliver=_destination(found, "heartbeat", delivery)),
            is_off=is_off,
        )
    )
    found.skip_rest("agents.defaults.heartbeat", settings, "every target to")
