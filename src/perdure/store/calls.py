"""Tool calls, their ledger and their results."""

from typing import Any

from perdure.core import ids
from perdure.core.errors import NotFoundError
from perdure.core.text import clip
from perdure.schemas.base import Schema
from perdure.store import messages
from perdure.store.database import Query, Transaction, jsonb
from perdure.store.turn_records import TurnRecord

_SHOWN_CHARACTERS = 4000


class ToolCall(Schema):
    id: str
    owner: str
    session_id: str
    turn_id: str
    name: str
    nonce: str
    step: int = 0
    position: int = 0
    parent_id: str | None = None  # the call of the script that made it
    wire_id: str = ""  # what the provider calls it
    arguments: dict[str, Any] = {}
    problem: str | None = None  # why its arguments could not be read
    summary: str = ""
    notes: dict[str, Any] = {}  # its ledger
    ok: bool | None = None
    output: str | None = None
    details: dict[str, Any] = {}

    @property
    def finished(self) -> bool:
        return self.ok is not None

    @property
    def claim(self) -> str:
        """The name of whatever the call leaves in a sandbox."""
        return ids.claim(self.id, self.nonce)

    @property
    def is_legacy(self) -> bool:
        """Whether version 0.1.0 stored the call. It ignored unknown arguments, and may have started it all the same."""
        return not self.nonce


async def add(db: Query, turn: TurnRecord, **columns: Any) -> ToolCall:
    """Store a call, or return the one that already has its id."""
    values = {"owner": turn.owner, "session_id": turn.session_id, "turn_id": turn.id, "nonce": ids.new_nonce()}
    values |= columns
    shown = {name: clip(v, _SHOWN_CHARACTERS) if isinstance(v, str) else v for name, v in columns["arguments"].items()}
    event = {"call": values["id"], "name": values["name"], "summary": values["summary"], "input": shown}
    back = "*, emit(turn_id, 'call', %(event)s)"
    row = await db.insert("tool_calls", values, on_conflict="DO NOTHING", back=back, event=event)
    return ToolCall.model_validate(row) if row else await get(db, values["id"])


async def add_own(
    db: Query, turn: TurnRecord, maker: str, step: int, name: str, arguments: dict[str, Any], summary: str
) -> ToolCall:
    """Store a call that the turn's goal or script makes. Its result is data, and enters no transcript.

    Its parent is a finished call that only stands for the `maker`, and of which nobody is told.
    """
    parent_id = ids.call_id(turn.id, 0, 0)
    await db.execute(
        """INSERT INTO tool_calls (id, wire_id, name, summary, owner, session_id, turn_id, step, position, arguments,
                                   ok, finished_at)
           VALUES (%(id)s, %(id)s, %(name)s, %(name)s, %(owner)s, %(session)s, %(turn)s, 0, 0, '{}', true, now())
           ON CONFLICT DO NOTHING""",
        {"id": parent_id, "name": maker, "owner": turn.owner, "session": turn.session_id, "turn": turn.id},
    )
    call_id = ids.call_id(turn.id, step, 0)
    place = {"id": call_id, "wire_id": call_id, "parent_id": parent_id, "step": step, "position": 0}
    return await add(db, turn, name=name, arguments=arguments, summary=summary, **place)


async def get(db: Query, call_id: str) -> ToolCall:
    return await db.record(ToolCall, "SELECT * FROM tool_calls WHERE id = %s", [call_id])


async def in_session(db: Query, session_id: str, call_id: str) -> ToolCall:
    call = await db.find(ToolCall, "SELECT * FROM tool_calls WHERE id = %s AND session_id = %s", [call_id, session_id])
    if not call:
        raise NotFoundError(f"No tool call {call_id!r} in this session.")
    return call


async def unfinished(db: Query, turn_id: str) -> list[ToolCall]:
    sql = "SELECT * FROM tool_calls WHERE turn_id = %s AND ok IS NULL ORDER BY step, position"
    return await db.records(ToolCall, sql, [turn_id])


async def made_by(db: Query, parent_id: str) -> list[ToolCall]:
    """The calls that another call made, without their arguments and output, which may be large."""
    kept = ", ".join(name for name in ToolCall.model_fields if name not in ("arguments", "output"))
    sql = f"SELECT {kept}, '{{}}'::jsonb AS arguments, NULL AS output FROM tool_calls WHERE parent_id = %s"
    return await db.records(ToolCall, sql, [parent_id])


async def note(db: Query, call_id: str, name: str, value: Any) -> Any:
    """Write to the call's ledger unless the name is there already, and return what stands."""
    sql = "UPDATE tool_calls SET notes = %s || notes WHERE id = %s RETURNING notes -> %s"
    return await db.value(sql, [jsonb({name: value}), call_id, name])


async def finish(
    tx: Transaction,
    call: ToolCall,
    *,
    ok: bool,
    output: str,
    shown: str | None = None,
    note: str = "",
    details: dict[str, Any] | None = None,
    images: list[dict[str, str]] | None = None,
) -> bool:
    """Record the result, with `shown` as the model sees it. The first result wins; a later one returns False."""
    event = {"call": call.id, "name": call.name, "ok": ok, "text": clip(output, _SHOWN_CHARACTERS)}
    sql = """UPDATE tool_calls SET ok = %s, output = %s, details = %s, finished_at = now()
             WHERE id = %s AND ok IS NULL RETURNING emit(turn_id, 'result', %s)"""
    if not await tx.any(sql, [ok, output, details or {}, call.id, event | {"details": details or {}}]):
        return False
    if not call.parent_id:
        place = {"turn_id": call.turn_id, "step": call.step, "position": call.position}
        rest = {"name": call.name, "tool_call_id": call.wire_id, "note": note, "images": images or []}
        await messages.add(tx, call.owner, call.session_id, "tool", output if shown is None else shown, **place, **rest)
    return True
