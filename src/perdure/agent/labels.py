"""The words that stand for a turn in Temporal, whose histories hold no message."""

import os

from perdure.core import settings as config
from perdure.core.errors import SettingsError
from perdure.core.text import one_line
from perdure.runtime.process import Runtime
from perdure.store import jobs, scripts, sessions, turns
from perdure.store.sessions import SessionRecord
from perdure.store.turn_records import TurnRecord
from perdure.workflows.contract import TurnLabels


async def of_turn(runtime: Runtime, turn: TurnRecord, session: SessionRecord, is_new: bool) -> TurnLabels:
    job = turn.profile.extra.job if not turn.depth else None
    return TurnLabels(
        title=await _title(runtime, turn, session),
        model=turn.settings.model.label if turn.settings.model.name else "",
        cost=None if is_new else await cost_of(runtime, turn.id),
        parent=await _parent(runtime, turn),
        job=job.id if job else "",
        has_schedule=bool(job and job.id in await jobs.scheduled(runtime.db)),
    )


async def cost_of(runtime: Runtime, turn_id: str) -> float | None:
    return (await turns.report(runtime.db, turn_id)).usage["cost"]


async def _parent(runtime: Runtime, turn: TurnRecord) -> str:
    if turn.kind == "review" and turn.profile.extra.review:
        return turn.profile.extra.review.of
    if turn.kind == "workflow":
        return (await scripts.get(runtime.db, turn.id)).started_by or ""
    return turn.parent_id or ""


async def _title(runtime: Runtime, turn: TurnRecord, session: SessionRecord) -> str:
    match turn.kind:
        case "agent" | "batch":
            return one_line(turn.text, 60)  # as in the summary of the call that started it
        case "workflow":
            return session.title
        case "review" | "replay":
            return turn.kind.capitalize()
    if job := turn.profile.extra.job:
        title = job.name
        prompt = turn.text.partition("\n\n[The job ")[0]
        openings = [sessions.title_from(runtime.db, prompt, 40).replace("/", "-")]
        neutral = f"Job {job.id}"
    else:
        title = session.title
        openings = [sessions.title_from(runtime.db, text) for text in await sessions.openings(runtime.db, session.id)]
        neutral = f"Chat in {os.path.basename(session.directory) or '/'}"
    is_message = any(opening and opening in title for opening in openings)
    if not title or (is_message and not _shows_messages(runtime)):
        return neutral
    return title


def _shows_messages(runtime: Runtime) -> bool:
    try:
        return config.load(runtime.home).temporal.message_titles
    except SettingsError:
        return False
