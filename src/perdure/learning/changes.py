"""Every change to memory and skills goes through here, so that each can be shown, held back and undone."""

from dataclasses import dataclass
from typing import Any

from perdure.core.errors import ConflictError
from perdure.store import changes
from perdure.store.database import Row, Transaction

AGENTS = ("agent", "review", "curator")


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


def edit(table: str, row: Row, **after: Any) -> Row:
    return {"table": table, "id": row["id"], "before": {name: row[name] for name in after}, "after": after}


async def make(tx: Transaction, by: Author, action: str, subject: str, reason: str, *edits: Row) -> Row:
    if not by.held:
        for each in edits:
            await changes.write(tx, each, "after")
    what = {"action": action, "subject": subject, "reason": reason, "state": "pending" if by.held else "applied"}
    who = {"owner": by.owner, "author": by.name, "turn_id": by.turn, "run_id": by.run, "held": by.held}
    return await changes.add(tx, [*edits], **what, **who)


async def waiting_for(tx: Transaction, owner: str, table: str, row_id: int) -> list[Row]:
    return [each for each in await changes.about(tx, owner, table, row_id) if each["state"] == "pending"]


async def decide(tx: Transaction, owner: str, change_id: int, verb: str) -> Row:
    """Approve, reject or undo a change. Doing so twice does no harm."""
    await changes.lock(tx, owner)
    change = await changes.get(tx, owner, change_id)
    needed, state = {"approve": ("pending", "applied"), "reject": ("pending", "rejected")}.get(
        verb, ("applied", "undone")
    )
    if change["state"] == state:
        return change
    if change["state"] != needed:
        raise ConflictError(f"Change {change_id} is {change['state']}; only one that is {needed} can be {state}.")
    if verb != "reject":
        start, end = ("before", "after") if verb == "approve" else ("after", "before")
        for each in change["edits"]:
            row = await changes.target(tx, each)
            if not row or not any(_stands(row, each[side]) for side in (start, end)):
                raise ConflictError(
                    f"{change['subject']} has changed again since change {change_id}. Undo the later change first."
                )
            await changes.write(tx, each, end)
    await changes.mark(tx, change_id, state)
    return change | {"state": state}


def _stands(row: Row, expected: Row) -> bool:
    # A stale skill becomes active by being used, which is no change of anybody's.
    def plain(value: Any) -> Any:
        return "active" if value == "stale" else value

    return all(plain(row[name]) == plain(value) for name, value in expected.items())


def view(change: Row) -> Row:
    shown = {name: change[name] for name in ("id", "author", "action", "subject", "reason", "state", "created_at")}
    verb = {"applied": "undo", "pending": "approve"}.get(change["state"])
    return shown | {
        "held": change["held"] or None,
        "turn": change["turn_id"],
        "run": change["run_id"],
        "command": verb and f"perdure learned {verb} {change['id']}",
    }
