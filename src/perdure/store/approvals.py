"""Approvals, questions and requests for money: rows that a turn waits on, across restarts."""

from datetime import timedelta
from typing import Any

from perdure.core.errors import ConflictError, NotFoundError
from perdure.core.ids import payer_of, token
from perdure.store import budgets, events, turns
from perdure.store.database import Query, Row, Transaction, jsonb
from perdure.store.turns import TurnRecord

_COLUMNS = "*, extract(epoch FROM expires_at - now())::float AS seconds_left"


def public(row: Row) -> dict[str, Any]:
    shown = {name: row[name] for name in ("id", "kind", "subject", "reason", "choices", "state", "answer")}
    return shown | {
        "session": row["session_id"],
        "turn": row["turn_id"],
        "call": row["call_id"],
        "expires_at": row["expires_at"] and row["expires_at"].isoformat(),
    }


async def ask(
    tx: Transaction, turn: TurnRecord, call_id: str, kind: str, subject: str, reason: str, choices: list[str]
) -> Row:
    """Put something to the owner, or find how it stands if it was put before. Call with the turn held."""
    sql = f"SELECT {_COLUMNS} FROM approvals WHERE call_id = %s AND md5(subject) = md5(%s)"
    row = await tx.first(sql, [call_id, subject])
    if not row:
        row = await tx.one(
            f"""INSERT INTO approvals (id, owner, session_id, turn_id, call_id, kind, subject, reason, choices,
                                       expires_at)
                VALUES (%s, %s, %s, %s, %s, %s, %s, %s, %s, now() + %s) RETURNING {_COLUMNS}""",
            [
                token(8),
                turn.owner,
                turn.session_id,
                turn.id,
                call_id,
                kind,
                subject,
                reason,
                jsonb(choices),
                timedelta(seconds=turn.settings.approvals.timeout),
            ],
        )
        await _announce(tx, row, "approval")
    elif row["state"] == "pending" and row["seconds_left"] <= 0:
        row = await _settle(tx, row["id"], "expired", "")
    if row["state"] != "pending":
        await tx.update("approvals", row["id"], {"seen": True})
    return row


async def decide(tx: Transaction, owner: str, approval_id: str, state: str, answer: str) -> Row:
    found = await tx.first("SELECT turn_id, kind FROM approvals WHERE id = %s AND owner = %s", [approval_id, owner])
    if not found:
        raise NotFoundError(f"No approval {approval_id!r}. `perdure approvals` lists those that wait.")
    if found["kind"] == "budget":
        await budgets.lock(tx)
    await turns.lock(tx, found["turn_id"])
    row = await tx.one(f"SELECT {_COLUMNS} FROM approvals WHERE id = %s", [approval_id])
    if row["state"] == state:
        return row
    if row["state"] != "pending" or (row["expires_at"] and row["seconds_left"] <= 0):
        stands = "expired" if row["state"] == "pending" else row["state"]
        raise ConflictError(f"Approval {approval_id} is already {stands}.")
    if row["kind"] == "budget":
        return await _decide_on_money(tx, row, state, answer)
    await turns.wake_turn(tx, row["turn_id"])
    return await _settle(tx, approval_id, state, answer)


async def await_money(tx: Transaction, turn: TurnRecord, scope: str, amount: float, subject: str, reason: str) -> None:
    """Have a held turn wait for more money under a cap. It joins the approval that its account has, if there is one."""
    row = await tx.first(
        """SELECT a.id FROM approvals a JOIN turns t ON t.id = a.turn_id
           WHERE a.state = 'pending' AND a.scope = %s AND coalesce(t.account, t.root_id) = %s""",
        [scope, turn.account],
    )
    approval_id = row["id"] if row else token(8)
    await _leave(tx, turn.id, unless=approval_id)
    await tx.update("turns", turn.id, {"awaits": approval_id, "status": "waiting"})
    if not row:
        place = {"owner": payer_of(turn.owner), "session_id": turn.session_id, "turn_id": turn.id}
        asked = {"kind": "budget", "subject": subject, "reason": reason, "scope": scope, "amount": amount}
        row = await tx.insert("approvals", {"id": approval_id, "choices": jsonb([]), "seen": True} | place | asked)
        assert row
        await _announce(tx, row, "approval")


async def stop_awaiting(tx: Transaction, turn_id: str) -> None:
    """A held turn has money again."""
    await _leave(tx, turn_id)
    await tx.update("turns", turn_id, {"awaits": None, "status": "running"})


async def _leave(tx: Transaction, turn_id: str, unless: str = "") -> None:
    """Withdraw the approval that a turn waited on, which the turning of the day has made needless."""
    row = await tx.first(
        """SELECT a.id FROM turns t JOIN approvals a ON a.id = t.awaits
           WHERE t.id = %s AND a.state = 'pending' AND a.id <> %s""",
        [turn_id, unless],
    )
    if row:
        await _settle(tx, row["id"], "expired", "")


async def _decide_on_money(tx: Transaction, row: Row, state: str, answer: str) -> Row:
    """A yes raises the cap once, for all who wait at it. A no stops the turn that asked, with its sub-agents."""
    decided = await _settle(tx, row["id"], state, answer)
    if state == "approved":
        await budgets.grant(tx, row["scope"], row["amount"])
        for other in await tx.all("SELECT id FROM approvals WHERE scope = %s AND state = 'pending'", [row["scope"]]):
            await _settle(tx, other["id"], state, answer)
    else:
        for waiting in await tx.all("SELECT DISTINCT root_id FROM turns WHERE awaits = %s", [row["id"]]):
            await turns.request_stop(tx, waiting["root_id"])
    return decided


async def withdraw(tx: Transaction, turn_id: str) -> None:
    for row in await tx.all("SELECT id FROM approvals WHERE turn_id = %s AND state = 'pending'", [turn_id]):
        await _settle(tx, row["id"], "expired", "")


async def pending(db: Query, owner: str) -> list[Row]:
    return await db.all("SELECT * FROM approvals WHERE owner = %s AND state = 'pending' ORDER BY created_at", [owner])


async def _settle(tx: Transaction, approval_id: str, state: str, answer: str) -> Row:
    sql = f"UPDATE approvals SET state = %s, answer = %s WHERE id = %s RETURNING {_COLUMNS}"
    row = await tx.one(sql, [state, answer, approval_id])
    await _announce(tx, row, "decision")
    if row["kind"] == "budget":
        for waiting in await tx.all("SELECT id FROM turns WHERE awaits = %s AND finished_at IS NULL", [approval_id]):
            await turns.wake_turn(tx, waiting["id"])
    return row


async def _announce(tx: Transaction, row: Row, kind: str) -> None:
    """Tell the turn's followers and, since a sub-agent has none, those of the turn at the top."""
    turn = await tx.one(
        """UPDATE turns t SET status = CASE WHEN EXISTS (
               SELECT FROM approvals a WHERE a.turn_id = t.id AND a.state = 'pending') THEN 'waiting' ELSE 'running' END
           WHERE id = %s RETURNING id, root_id""",
        [row["turn_id"]],
    )
    for turn_id in dict.fromkeys([turn["id"], turn["root_id"]]):
        await events.emit(tx, turn_id, kind, public(row))
    await tx.notify("approvals")
