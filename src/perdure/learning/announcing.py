"""Tells the owner, in one line, what was learned or held."""

from collections.abc import Sequence

from perdure.core.text import one_line
from perdure.schemas.changes import ChangeState
from perdure.store import changes, events, outbox
from perdure.store.changes import ChangeRecord
from perdure.store.database import Transaction
from perdure.store.turn_records import TurnRecord

_MOST_NAMED = 3
_WORDING = {"fact superseded": "replaces an older fact"}  # the subject is the new one


async def to_chat(tx: Transaction, turn: TurnRecord, session_id: str) -> bool:
    """Returns whether the session is on a chat platform. Others may read there, so it hears only of its own turn."""
    address = await outbox.last_chat(tx, turn.owner, session_id)
    if address and (made := await changes.take_untold(tx, turn.owner, turn.id)):
        await outbox.post(tx, turn.owner, *address, _key(made), text=line(made))
    return bool(address)


async def in_turn(tx: Transaction, turn: TurnRecord) -> None:
    """All that the owner has not heard of yet, if they are there to hear."""
    if turn.kind != "chat" or not turn.profile.attended or await to_chat(tx, turn, turn.session_id):
        return
    if made := await changes.take_untold(tx, turn.owner):
        await events.emit(tx, turn.id, "notice", {"text": line(made), "changes": [change.id for change in made]})


def _key(made: Sequence[ChangeRecord]) -> str:
    """It lists the changes that the message names, by which `facts.erase` finds a copy of a forgotten fact."""
    named = _in_state(made, "applied")[:_MOST_NAMED] + _in_state(made, "pending")[:_MOST_NAMED]
    return "learned:" + ",".join(str(change.id) for change in named)


def _in_state(made: Sequence[ChangeRecord], state: ChangeState) -> list[ChangeRecord]:
    return [change for change in made if change.state == state]


def line(made: Sequence[ChangeRecord]) -> str:
    """An entry with no edits is a notice, such as that of a conflict in the mirror."""
    notices = [f"{change.subject}: {change.reason}" for change in made if not change.edits]
    parts = notices[-_MOST_NAMED:]
    if len(notices) > _MOST_NAMED:
        parts.append("`perdure learned` has more.")
    if learned := [change for change in made if change.edits]:
        parts.append(_learned(learned))
    return " ".join(parts)


def _learned(made: Sequence[ChangeRecord]) -> str:
    applied = _in_state(made, "applied")
    held = _in_state(made, "pending")
    parts = []
    if applied:
        parts.append(f"Learned: {_named(applied)}.")
    if held:
        parts.append(f"Held for your approval: {_named(held)}.")
    if len(made) > 1:
        return " ".join([*parts, "See `perdure learned`."])
    verb = "approve" if held else "undo"
    return " ".join([*parts, f"To {verb}: `perdure learned {verb} {made[0].id}`"])


def _named(made: Sequence[ChangeRecord]) -> str:
    names = [
        f"“{one_line(change.subject, 100)}” ({_WORDING.get(change.action, change.action)})"
        for change in made[:_MOST_NAMED]
    ]
    if len(made) > _MOST_NAMED:
        names.append(f"and {len(made) - _MOST_NAMED} more")
    return ", ".join(names)
