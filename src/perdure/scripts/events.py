"""Hands an event to the scripts that wait for it, now or later."""

from collections.abc import Sequence

from perdure.core.errors import ConflictError, LimitError
from perdure.core.ids import token
from perdure.core.secrets import redact_within
from perdure.schemas.workflows import MAX_EVENT_CHARACTERS, NewSignal, Signal
from perdure.scripts.values import to_json
from perdure.store import reconciling, scripts, signals
from perdure.store.database import Transaction

# Of one name, that nothing has taken yet.
MAX_KEPT_EVENTS = 10_000
MAX_KEPT_CHARACTERS = 200_000_000


async def send(tx: Transaction, owner: str, signal: NewSignal, taken_by: Sequence[str] = ()) -> Signal:
    """One that is `taken_by` jobs is not kept for a script that begins to wait later."""
    value = to_json(redact_within(signal.value, tx.redact), MAX_EVENT_CHARACTERS)
    only = None
    if signal.workflow:
        found = await scripts.named(tx, owner, signal.workflow)
        if found.status == "completed":
            raise ConflictError(f"The workflow {found.workflow} has ended.")
        only = found.workflow

    await signals.lock(tx, owner)
    if not await signals.add(tx, owner, signal.key or token(20), signal.name, value, only, taken_by):
        return Signal(name=signal.name, woken=[], duplicate=True)
    nudged = await signals.nudge(tx, owner, signal.name, only)
    kept = await signals.backlog(tx, owner, signal.name)
    if not nudged and (kept.events > MAX_KEPT_EVENTS or kept.characters > MAX_KEPT_CHARACTERS):
        raise LimitError(f"{kept.events - 1:,} events named {signal.name} are kept already, and nothing takes them.")
    for each in nudged:
        await reconciling.wake_turn(tx, each.turn)
    return Signal(name=signal.name, woken=[each.workflow for each in nudged])
