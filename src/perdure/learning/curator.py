"""A curator's run: read the library, plan, and carry the plan out in one transaction."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from perdure.core.errors import ConflictError
from perdure.core.skills import format
from perdure.learning import changes, curation, fact_pairs, judge_model, skill_pairs
from perdure.learning.changes import Author, edit
from perdure.learning.curation import FactMove, JudgedFactMove, LibrarySnapshot, Move, SkillMerge
from perdure.learning.replays.proving import AWAITS_REPLAY
from perdure.learning.skills import library
from perdure.runtime.process import Runtime
from perdure.schemas.changes import PlannedChange
from perdure.store import changes as log
from perdure.store import comparisons, curator, facts, jobs, skills
from perdure.store.changes import ChangeRecord, Edit
from perdure.store.curator import RunRecord
from perdure.store.database import Query, Transaction
from perdure.store.skill_records import SkillRecord


async def snapshot_of(db: Query, owner: str) -> LibrarySnapshot:
    return LibrarySnapshot(
        await skills.every(db, owner, library.STORED, bodies=True),
        await facts.every(db, owner),
        await curator.days_in_use(db, owner),
        await jobs.skills_in_use(db, owner),
        await skills.missed_requests(db, owner),
        await curator.undone(db, owner),
        await curator.failing_pins(db, owner),
        await curator.failed_last(db, owner),
        await comparisons.of_facts(db, owner),
    )


async def compare(runtime: Runtime, record: RunRecord) -> list[list[SkillRecord]]:
    """Ask the model about near facts and near skills. Returns the groups of skills that teach one task."""
    model = judge_model.choose(runtime, record.owner, record.settings)
    if model:
        new = await comparisons.uncompared_facts(runtime.db, record.owner, fact_pairs.BATCH)
        await fact_pairs.judge_and_keep(model, new)
    snapshot = await snapshot_of(runtime.db, record.owner)
    return await skill_pairs.duplicates(runtime, record.owner, snapshot.mergeable_skills, model)


async def run(tx: Transaction, run_id: str, duplicates: Sequence[Sequence[SkillRecord]]) -> int:
    record = await curator.get(tx, run_id)
    await log.lock(tx, record.owner)
    record = await curator.get(tx, run_id)  # another attempt may have held the lock
    if record.finished_at or record.tidied:
        return 0

    settings = record.settings.learning
    snapshot = replace(await snapshot_of(tx, record.owner), duplicates=duplicates)
    moves = await asyncio.to_thread(curation.plan, snapshot, settings)
    if record.dry_run:
        plan = [PlannedChange(action=move.action, subject=move.subject, reason=move.reason) for move in moves]
        await curator.finish(tx, run_id, plan)
        return len(moves)

    by = Author(record.owner, "curator", run=run_id, held=changes.hold_reason(settings))
    for move in moves:
        if isinstance(move, SkillMerge) and settings.replay_budget:
            await _carry_out(tx, replace(by, held=AWAITS_REPLAY), move)
        else:
            await _carry_out(tx, by, move)
    await curator.mark_tidied(tx, run_id)
    if not settings.replay_budget:
        await curator.finish(tx, run_id, [])
    return len(moves)


async def _carry_out(tx: Transaction, by: Author, move: Move) -> None:
    if isinstance(move, JudgedFactMove):
        await fact_pairs.carry_out(tx, by, move.finding)
    elif isinstance(move, FactMove):
        change = edit(move.row, state="faded")
        if move.into:
            change = edit(move.row, state="merged", successor=move.into.id)
        await changes.make(tx, by, move.action, move.subject, move.reason, change)
    elif isinstance(move, SkillMerge):
        await merge(tx, by, move.others, move.into, move.reason)
    elif move.phrases:
        skill = await library.whole(tx, move.row)
        await library.save(tx, by, skill.triggered_by(*move.phrases), move.reason)
    else:
        await library.set_state(tx, by, move.row, move.action, move.reason)


async def merge(
    tx: Transaction, by: Author, rows: Sequence[SkillRecord], into: SkillRecord, reason: str
) -> ChangeRecord:
    """Fold skills into another, as one version. The jobs that use them follow in the same transaction."""
    merged = await library.whole(tx, into)
    for row in rows:
        other = await library.whole(tx, row)
        if row.id == into.id or any(merged.files.get(path, data) != data for path, data in other.files.items()):
            raise ConflictError("Merging takes two different skills, whose files do not clash.")
        merged = replace(
            merged,
            body=curation.merged_body(merged.body, other.body),
            files=other.files | merged.files,
            front=merged.front | {"metadata": other.metadata | merged.metadata},
        ).triggered_by(other.description, *other.triggers)
    names = ", ".join(row.name for row in rows)
    version = await library.write_version(tx, by, into, format.checked(merged), f"Merged into it: {names}.")
    edits = [await _absorb(tx, by, row, into) for row in rows]
    return await changes.make(tx, by, "skill merged", names, reason, *edits, edit(into, version=version))


async def _absorb(tx: Transaction, by: Author, row: SkillRecord, into: SkillRecord) -> Edit:
    """A merge that waits holds this version's text, so it must not take effect once another is in use."""
    change = edit(row, state="merged", successor=into.id)
    moved = {}
    if not by.held:
        moved = await jobs.rename_skill(tx, by.owner, row.name, into.name)
    return Edit.of(change, before=change.before | {"version": row.version}, jobs=moved)


async def undo(tx: Transaction, owner: str, run_id: str) -> None:
    """All of a run, or none of it if something has changed again since."""
    for change in await log.recent(tx, owner, 100_000, run=run_id):
        if change.state == "applied":
            await changes.decide(tx, owner, change.id, "undo")
        elif change.state == "pending":
            await changes.decide(tx, owner, change.id, "reject")
