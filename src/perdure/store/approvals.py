"""Approvals, questions and requests for money: rows that a turn waits on, across restarts."""

from perdure.core.errors import ConflictError, NotFoundError
from perdure.core.ids import payer_of, token
from perdure.schemas.approvals import Approval, ApprovalKind, ApprovalState
from perdure.store import budgets, events, reconciling, turns
from perdure.store.database import Query, Transaction, jsonb
from perdure.store.turn_records import TurnRecord

COLUMNS = """a.*, a.session_id AS session, a.turn_id AS turn, a.call_id AS call,
    extract(epoch FROM a.expires_at - now())::float AS seconds_left"""


class ApprovalRecord(Approval):
    owner: str
    seconds_left: float | None  # one for money never expires
    scope: str | None  # for money: the cap, and what a yes adds to it
    amount: float | None

    @property
    def is_overdue(self) -> bool:
        return self.seconds_left is not None and self.seconds_left <= 0


async def ask(
    tx: Transaction,
    turn: TurnRecord,
    call_id: str,
    kind: ApprovalKind,
    subject: str,
    reason: str,
    choices: list[str],
    seconds: float | None,
) -> ApprovalRecord:
    """Put something to the owner, or find how it stands if it was put before. Call with the turn held.

    It expires after `seconds`, or never.
    """
    subject = tx.redact(subject)
    sql = f"SELECT {COLUMNS} FROM approvals a WHERE call_id = %s AND md5(subject) = md5(%s)"
    approval = await tx.find(ApprovalRecord, sql, [call_id, subject])
    if not approval:
        approval = await tx.record(
            ApprovalRecord,
            f"""INSERT INTO approvals AS a (id, owner, session_id, turn_id, call_id, kind, subject, reason, choices,
                                            expires_at)
                VALUES (%s, %s, %s, %s, %s, %s, %s, %s, %s, now() + make_interval(secs => %s)) RETURNING {COLUMNS}""",
            [
                token(8),
                turn.owner,
                turn.session_id,
                turn.id,
                call_id,
                kind,
                subject,
                tx.redact(reason),
                jsonb([tx.redact(choice) for choice in choices]),
                seconds,
            ],
        )
        await _announce(tx, approval, "approval")
    elif approval.state == "pending" and approval.is_overdue:
        approval = await _settle(tx, approval.id, "expired", "")
    if approval.state != "pending":
        await tx.update("approvals", approval.id, {"seen": True})
    return approval


async def decide(tx: Transaction, owner: str, approval_id: str, state: ApprovalState, answer: str) -> Approval:
    found = await _find(tx, approval_id)
    if not found or found.owner != owner:
        raise NotFoundError(f"No approval {approval_id!r}. `perdure approvals` lists those that wait.")
    if found.kind == "budget":
        await budgets.lock(tx)
    await turns.lock(tx, found.turn)
    approval = await _find(tx, approval_id) or found
    if approval.state == state:
        return approval
    if approval.state != "pending" or approval.is_overdue:
        stands = "expired" if approval.state == "pending" else approval.state
        raise ConflictError(f"Approval {approval_id} is already {stands}.")
    if approval.kind == "budget":
        return await _decide_on_money(tx, approval, state, answer)
    await reconciling.wake_turn(tx, approval.turn)
    return await _settle(tx, approval_id, state, answer)


async def _find(db: Query, approval_id: str) -> ApprovalRecord | None:
    return await db.find(ApprovalRecord, f"SELECT {COLUMNS} FROM approvals a WHERE id = %s", [approval_id])


async def await_money(tx: Transaction, turn: TurnRecord, scope: str, amount: float, subject: str, reason: str) -> None:
    """Have a held turn wait for more money under a cap. It joins the approval that its account has, if there is one."""
    shared = await tx.value(
        """SELECT a.id FROM approvals a JOIN turns t ON t.id = a.turn_id
           WHERE a.state = 'pending' AND a.scope = %s AND coalesce(t.account, t.root_id) = %s""",
        [scope, turn.account],
    )
    approval_id = shared or token(8)
    await _leave(tx, turn.id, unless=approval_id)
    await tx.update("turns", turn.id, {"awaits": approval_id, "status": "waiting"})
    if shared:
        return
    place = {"owner": payer_of(turn.owner), "session_id": turn.session_id, "turn_id": turn.id}
    asked = {"kind": "budget", "subject": subject, "reason": reason, "scope": scope, "amount": amount}
    await tx.insert("approvals", {"id": approval_id, "choices": jsonb([]), "seen": True} | place | asked)
    approval = await _find(tx, approval_id)
    assert approval
    await _announce(tx, approval, "approval")


async def stop_awaiting(tx: Transaction, turn_id: str) -> None:
    """A held turn has money again."""
    await _leave(tx, turn_id)
    await tx.update("turns", turn_id, {"awaits": None, "status": "running"})


async def _leave(tx: Transaction, turn_id: str, unless: str = "") -> None:
    """Withdraw the approval that a turn waited on, which the turning of the day has made needless."""
    needless = await tx.value(
        """SELECT a.id FROM turns t JOIN approvals a ON a.id = t.awaits
           WHERE t.id = %s AND a.state = 'pending' AND a.id <> %s""",
        [turn_id, unless],
    )
    if needless:
        await _settle(tx, needless, "expired", "")


async def _decide_on_money(tx: Transaction, approval: ApprovalRecord, state: ApprovalState, answer: str) -> Approval:
    """A yes raises the cap once, for all who wait at it. A no stops the turn that asked, with its sub-agents."""
    assert approval.scope and approval.amount
    decided = await _settle(tx, approval.id, state, answer)
    if state == "approved":
        await budgets.grant(tx, approval.scope, approval.amount)
        sql = "SELECT id FROM approvals WHERE scope = %s AND state = 'pending'"
        for other in await tx.values(sql, [approval.scope]):
            await _settle(tx, other, state, answer)
    else:
        for waiting in await tx.values("SELECT DISTINCT root_id FROM turns WHERE awaits = %s", [approval.id]):
            await turns.request_stop(tx, waiting)
    return decided


async def withdraw(tx: Transaction, turn_id: str) -> None:
    for approval_id in await tx.values("SELECT id FROM approvals WHERE turn_id = %s AND state = 'pending'", [turn_id]):
        await _settle(tx, approval_id, "expired", "")


async def withdraw_of_calls(tx: Transaction, call_ids: list[str]) -> None:
    """For calls that wait no longer, in a turn that goes on. Call with the turn locked."""
    sql = "UPDATE approvals SET seen = true WHERE call_id = ANY(%s) AND state = 'pending' RETURNING id"
    for approval_id in await tx.values(sql, [call_ids]):
        await _settle(tx, approval_id, "expired", "")


async def pending(db: Query, owner: str) -> list[Approval]:
    sql = f"SELECT {COLUMNS} FROM approvals a WHERE owner = %s AND state = 'pending' ORDER BY created_at"
    return await db.records(Approval, sql, [owner])


async def _settle(tx: Transaction, approval_id: str, state: ApprovalState, answer: str) -> ApprovalRecord:
    sql = f"UPDATE approvals a SET state = %s, answer = %s WHERE id = %s RETURNING {COLUMNS}"
    approval = await tx.record(ApprovalRecord, sql, [state, tx.redact(answer), approval_id])
    await _announce(tx, approval, "decision")
    if approval.kind == "budget":
        for waiting in await tx.values("SELECT id FROM turns WHERE awaits = %s AND finished_at IS NULL", [approval_id]):
            await reconciling.wake_turn(tx, waiting)
    return approval


async def _announce(tx: Transaction, approval: Approval, kind: str) -> None:
    """Tell the turn's followers and, since a sub-agent has none, those of the turn at the top."""
    root_id = await tx.value(
        """UPDATE turns t SET status = CASE WHEN EXISTS (
               SELECT FROM approvals a WHERE a.turn_id = t.id AND a.state = 'pending') THEN 'waiting' ELSE 'running' END
           WHERE id = %s RETURNING root_id""",
        [approval.turn],
    )
    for turn_id in dict.fromkeys([approval.turn, root_id]):
        await events.emit(tx, turn_id, kind, Approval.of(approval).model_dump(mode="json"))
