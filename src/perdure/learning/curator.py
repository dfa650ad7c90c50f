"""A curator's run: read the library, plan, and carry the plan out in one transaction."""

import asyncio
import json
from collections.abc import Set
from contextlib import suppress
from dataclasses import replace

from perdure.core.errors import ConflictError
from perdure.core.settings import TurnSettings
from perdure.core.settings.learning import LearningSettings
from perdure.core.text import clip
from perdure.learning import changes, curation
from perdure.learning.changes import Author, edit
from perdure.learning.curation import FactMove, LibrarySnapshot, Move
from perdure.learning.learner import HOLD_ALL
from perdure.learning.skills import format, library
from perdure.llm.errors import ModelError
from perdure.llm.types import Request
from perdure.runtime.meter import Meter
from perdure.schemas.changes import PlannedChange
from perdure.store import changes as log
from perdure.store import curator, facts, jobs, skills
from perdure.store.changes import ChangeRecord
from perdure.store.database import Database, Query, Transaction
from perdure.store.skill_records import SkillRecord

_MOST_QUESTIONS = 10
_SAME = {"type": "object", "properties": {"same": {"type": "boolean"}}, "required": ["same"]}


async def snapshot_of(db: Query, owner: str) -> LibrarySnapshot:
    return LibrarySnapshot(
        await skills.every(db, owner, library.STORED, bodies=True),
        await facts.every(db, owner),
        await curator.days_in_use(db, owner),
        await jobs.skills_in_use(db, owner),
        await skills.missed_requests(db, owner),
        await curator.undone(db, owner),
    )


async def confirm_duplicates(db: Database, meter: Meter, settings: TurnSettings, owner: str) -> set[frozenset[int]]:
    """Ask a model about the pairs that are alike, but not enough so to merge unasked."""
    snapshot = await snapshot_of(db, owner)
    confirmed = set()
    pairs = await asyncio.to_thread(list, curation.pairs(snapshot))
    doubtful = [pair for pair in pairs if pair.likeness < curation.DUPLICATE]
    for pair in sorted(doubtful, key=lambda pair: -pair.likeness)[:_MOST_QUESTIONS]:
        shown = "\n\n".join(
            f"{each.name}: {each.description}\n{clip(each.body, 1500)}" for each in (pair.kept, pair.other)
        )
        question = f'{shown}\n\nDo these two skills teach the same task? Answer {{"same": true}} or {{"same": false}}.'
        with suppress(ModelError, ValueError):  # no answer is no merge
            reply = await meter.aside(owner, "curator", settings, Request.single("", question, _SAME))
            if json.loads(reply.text) == {"same": True}:
                confirmed.add(frozenset([pair.kept.id, pair.other.id]))
    return confirmed


async def run(tx: Transaction, run_id: str, settings: LearningSettings, confirmed: Set[frozenset[int]]) -> int:
    record = await curator.get(tx, run_id)
    await log.lock(tx, record.owner)
    record = await curator.get(tx, run_id)  # another attempt may have held the lock
    if record.finished_at:
        return 0

    snapshot = replace(await snapshot_of(tx, record.owner), confirmed=confirmed)
    moves = await asyncio.to_thread(curation.plan, snapshot, settings)
    by = Author(record.owner, "curator", run=run_id, held=HOLD_ALL if settings.approve == "all" else "")
    plan = []
    for move in moves:
        if record.dry_run:
            plan.append(PlannedChange(action=move.action, subject=move.subject, reason=move.reason))
        else:
            await _carry_out(tx, by, move)
    await curator.finish(tx, run_id, plan)
    return len(moves)


async def _carry_out(tx: Transaction, by: Author, move: Move) -> None:
    if isinstance(move, FactMove):
        change = edit(move.row, state="faded")
        if move.into:
            change = edit(move.row, state="merged", successor=move.into.id)
        await changes.make(tx, by, move.action, move.subject, move.reason, change)
    elif move.into:
        await merge(tx, by, move.row, move.into, move.reason)
    elif move.phrases:
        skill = await library.whole(tx, move.row)
        await library.save(tx, by, skill.triggered_by(*move.phrases), move.reason)
    else:
        await library.set_state(tx, by, move.row, move.action, move.reason)


async def merge(tx: Transaction, by: Author, row: SkillRecord, into: SkillRecord, reason: str) -> ChangeRecord:
    """Fold one skill into another. The jobs that use it follow in the same transaction."""
    other = await library.whole(tx, row)
    kept = await library.whole(tx, into)
    if row.id == into.id or any(kept.files.get(path, data) != data for path, data in other.files.items()):
        raise ConflictError("Merging takes two different skills, whose files do not clash.")
    both = replace(
        kept,
        body=curation.merged_body(kept.body, other.body),
        files=other.files | kept.files,
        front=kept.front | {"metadata": other.metadata | kept.metadata},
    ).triggered_by(other.description, *other.triggers)
    version = await library.write_version(tx, by, into, format.checked(both), f"{other.name} was merged into it.")
    if not by.held:
        await jobs.rename_skill(tx, by.owner, other.name, kept.name)
    edits = edit(row, state="merged", successor=into.id), edit(into, version=version)
    return await changes.make(tx, by, "skill merged", other.name, reason, *edits)


async def undo(tx: Transaction, owner: str, run_id: str) -> None:
    """All of a run, or none of it if something has changed again since."""
    for change in await log.recent(tx, owner, 100_000, run=run_id):
        if change.state == "applied":
            await changes.decide(tx, owner, change.id, "undo")
        elif change.state == "pending":
            await changes.decide(tx, owner, change.id, "reject")
