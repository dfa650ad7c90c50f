"""Every change to memory and skills goes through here, so that each can be shown, held back and undone."""

from dataclasses import dataclass
from typing import Any

from perdure.core.errors import ConflictError
from perdure.core.settings.learning import LearningSettings
from perdure.schemas.changes import ChangeState, ChangeVerb
from perdure.store import changes, jobs, skills
from perdure.store.changes import ChangeRecord, Columns, Edit, Table
from perdure.store.database import Transaction
from perdure.store.facts import FactRecord
from perdure.store.skill_records import AGENTS, SkillHead

_HOLD_ALL = 'learning.approve is "all".'
_ASKED_FOR = ("user", "import")
# The state that a verb needs, and the state that it leaves.
_TRANSITIONS: dict[ChangeVerb, tuple[ChangeState, ChangeState]] = {
    "approve": ("pending", "applied"),
    "reject": ("pending", "rejected"),
    "undo": ("applied", "undone"),
}


@dataclass(frozen=True)
class Author:
    owner: str
    name: str  # user, import, agent, review, curator or trial
    turn: str | None = None
    run: str | None = None
    held: str = ""  # why this author's changes wait for approval

    @property
    def origin(self) -> str:
        return "agent" if self.name in AGENTS else self.name


def hold_reason(settings: LearningSettings) -> str:
    """Why the settings make every change of a model's wait for approval, or ''."""
    return _HOLD_ALL if settings.approve == "all" else ""


def edit(row: FactRecord | SkillHead, **after: Any) -> Edit:
    table: Table = "facts" if isinstance(row, FactRecord) else "skills"
    return Edit(table=table, id=row.id, before=row.model_dump(include=set(after)), after=after)


async def make(tx: Transaction, by: Author, action: str, subject: str, reason: str, *edits: Edit) -> ChangeRecord:
    if not by.held:
        for each in edits:
            await changes.write(tx, each, each.after)
    what = {"action": action, "subject": subject, "reason": reason, "state": "pending" if by.held else "applied"}
    who = {"owner": by.owner, "author": by.name, "turn_id": by.turn, "run_id": by.run, "held": by.held}
    return await changes.add(tx, [*edits], **what, **who, told=by.name in _ASKED_FOR and not by.held)


async def waiting_for(tx: Transaction, owner: str, table: Table, row_id: int) -> list[ChangeRecord]:
    return [change for change in await changes.about(tx, owner, table, row_id) if change.state == "pending"]


async def decide(tx: Transaction, owner: str, change_id: int, verb: ChangeVerb) -> ChangeRecord:
    """Approve, reject or undo a change. Doing so twice does no harm."""
    await changes.lock(tx, owner)
    change = await changes.get(tx, owner, change_id)
    needed, state = _TRANSITIONS[verb]
    if change.state == state:
        return change
    if change.state != needed:
        raise ConflictError(f"Change {change_id} is {change.state}; only one that is {needed} can be {state}.")

    if verb != "reject":
        for each in change.edits:
            present = await changes.present_columns(tx, each)
            if not present or not (_stands(present, each.before) or _stands(present, each.after)):
                raise ConflictError(
                    f"{change.subject} has changed again since change {change_id}. Undo the later change first."
                )
            await changes.write(tx, each, each.after if verb == "approve" else each.before)
    if verb == "undo":
        await _restore_jobs(tx, change)
    await changes.mark(tx, change_id, state)
    return change.model_copy(update={"state": state})


async def _restore_jobs(tx: Transaction, change: ChangeRecord) -> None:
    """The jobs that followed a merge go back to their own skills."""
    for each in reversed(change.edits):
        for job_id, before in each.jobs.items():
            old, new = await skills.names_of(tx, [each.id, each.after["successor"]])
            await jobs.restore_skill(tx, job_id, before, old, new)


def _stands(present: Columns, expected: Columns) -> bool:
    # A stale skill becomes active by being used, which is no change of anybody's.
    def plain(value: Any) -> Any:
        return "active" if value == "stale" else value

    return all(plain(present[name]) == plain(value) for name, value in expected.items())
