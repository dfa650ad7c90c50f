"""Tool calls, their ledger and their results."""

from dataclasses import dataclass
from typing import Any

from perdure.core import ids
from perdure.core.errors import NotFoundError
from perdure.core.text import clip
from perdure.store import messages
from perdure.store.database import Query, Row, Transaction, jsonb
from perdure.store.turns import TurnRecord

_SHOWN_CHARACTERS = 4000


@dataclass(frozen=True)
class ToolCall:
    id: str
    owner: str
    session_id: str
    turn_id: str
    step: int
    position: int
    parent_id: str | None
    wire_id: str
    name: str
    arguments: dict[str, Any]
    problem: str | None
    summary: str
    notes: dict[str, Any]
    ok: bool | None
    output: str | None
    details: dict[str, Any]
    nonce: str

    @classmethod
    def of(cls, row: Row) -> "ToolCall":
        return cls(*(row[name] for name in cls.__annotations__))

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
    return ToolCall.of(row) if row else await get(db, values["id"])


async def get(db: Query, call_id: str) -> ToolCall:
    return ToolCall.of(await db.one("SELECT * FROM tool_calls WHERE id = %s", [call_id]))


async def in_session(db: Query, session_id: str, call_id: str) -> ToolCall:
    row = await db.first("SELECT * FROM tool_calls WHERE id = %s AND session_id = %s", [call_id, session_id])
    if not row:
        raise NotFoundError(f"No tool call {call_id!r} in this session.")
    return ToolCall.of(row)


async def of_turn(db: Query, turn_id: str) -> list[ToolCall]:
    rows = await db.all("SELECT * FROM tool_calls WHERE turn_id = %s ORDER BY step, position, created_at", [turn_id])
    return [ToolCall.of(row) for row in rows]


async def unfinished(db: Query, turn_id: str) -> list[ToolCall]:
    sql = "SELECT * FROM tool_calls WHERE turn_id = %s AND ok IS NULL ORDER BY step, position"
    return [ToolCall.of(row) for row in await db.all(sql, [turn_id])]


async def made_by(db: Query, parent_id: str) -> list[ToolCall]:
    """The calls that another call made, without their arguments and output, which may be large."""
    kept = ", ".join(name for name in ToolCall.__annotations__ if name not in ("arguments", "output"))
    sql = f"SELECT {kept}, '{{}}'::jsonb AS arguments, NULL AS output FROM tool_calls WHERE parent_id = %s"
    return [ToolCall.of(row) for row in await db.all(sql, [parent_id])]


async def note(db: Query, call_id: str, name: str, value: Any) -> Any:
    """Write to the call's ledger unless the name is there already, and return what stands."""
    sql = "UPDATE tool_calls SET notes = %s || notes WHERE id = %s RETURNING notes"
    return (await db.one(sql, [jsonb({name: value}), call_id]))["notes"][name]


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
    if not await tx.first(sql, [ok, output, details or {}, call.id, event | {"details": details or {}}]):
        return False
    if not call.parent_id:
        place = {"turn_id": call.turn_id, "step": call.step, "position": call.position}
        rest = {"name": call.name, "tool_call_id": call.wire_id, "note": note, "images": images or []}
        await messages.add(tx, call.owner, call.session_id, "tool", output if shown is None else shown, **place, **rest)
    return True
