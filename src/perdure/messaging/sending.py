"""Messages to chats. The outbox is filled from the rows of turns and approvals, so no crash can lose a reply."""

import re

from perdure.core.errors import ConflictError, NotFoundError, UsageError
from perdure.core.markers import SILENT, SILENT_JOB
from perdure.core.text import clip, code_block, one_line, visible
from perdure.messaging.roster import Roster
from perdure.runtime.process import Runtime
from perdure.schemas.approvals import Approval
from perdure.schemas.gateway import GatewayWork, UndeliveredMessage
from perdure.store import inbox, outbox
from perdure.store.database import Query, Transaction
from perdure.store.outbox import EndedTurn, UnroutedTurn, UnsentApproval

MOST_LISTED = 100
_QUEUED = "Got it. I will take this up when the running task ends. `/steer TEXT` reaches it now, and `/stop` ends it."
_QUEUED_BEHIND_A_QUESTION = "That does not answer what I asked above, so it waits until that task has ended."
_GUEST_WAITS = "I have reached my spending limit. I will answer when my owner allows more, or the limit starts anew."


async def next_work(runtime: Runtime, owner: str) -> GatewayWork:
    roster = await Roster.current(runtime, owner)
    async with runtime.db.transaction() as tx:
        for unrouted in await outbox.unrouted_turns(tx, roster.people()):
            await _route(tx, roster, unrouted)
        for approval in await outbox.unsent_approvals(tx, roster.people()):
            await _post_approval(tx, roster, approval)
        for ended in await outbox.ended_turns(tx, owner):
            await outbox.fill(tx, ended.id, _outcome(ended))
            if ended.merged_into:  # it steered a turn, which may have begun in the terminal
                await outbox.expect(tx, owner, ended.platform, ended.chat, ended.merged_into)
        for queued in await outbox.unacknowledged(tx, owner, roster.settings.acknowledge_after):
            text = _QUEUED_BEHIND_A_QUESTION if queued.is_behind_a_question else _QUEUED
            key = f"queued:{queued.id}"
            await outbox.post(
                tx, owner, queued.platform, queued.chat, key, text=text, answers=queued.answers, quiet=True
            )
        return GatewayWork(
            inbox=await inbox.unhandled(tx, owner),
            outbox=await outbox.outgoing(tx, owner, "pending"),
            expected=await outbox.outgoing(tx, owner, "expected"),
        )


async def _route(tx: Transaction, roster: Roster, turn: UnroutedTurn) -> None:
    target = turn.target or f"session:{turn.session_id}"
    address = roster.resolve(turn.owner, target[:600])
    if not address and target.startswith("session:"):  # its chat has moved on to another session
        last = await outbox.last_chat(tx, roster.owner, target.removeprefix("session:"))
        if last in roster.places(turn.owner):
            address = last
    if address:
        await outbox.expect(tx, roster.owner, *address, turn.id)
        return

    # A session with no chat is nothing unusual. The row only keeps the turn from being looked at again.
    platform = target.partition(":")[0][:40]
    ending = {"state": "sent"}
    if platform != "session":
        ending = {"state": "failed", "error": f"No chat for {target}."}
    await outbox.post(tx, roster.owner, platform, "", f"turn:{turn.id}", turn_id=turn.id, **ending)


async def _post_approval(tx: Transaction, roster: Roster, approval: UnsentApproval) -> None:
    """It goes only to a chat of the person whom it is for, wherever the turn's reply is to go."""
    own_chats = roster.places(approval.owner)
    address = (approval.platform or "", approval.chat or "")
    if address not in own_chats:
        # A guest waits, and nobody at a terminal has seen why.
        is_for_guest = approval.kind == "budget" and approval.platform
        if is_for_guest:
            await outbox.post(tx, roster.owner, *address, f"wait:{approval.id}", text=_GUEST_WAITS)
        is_due = is_for_guest or approval.age >= roster.settings.forward_approvals_after
        if not own_chats or not is_due:
            return
        address = own_chats[0]
    about = {"approval_id": approval.id, "answers": approval.answers}
    await outbox.post(tx, roster.owner, *address, f"ask:{approval.id}", text=visible(_prompt(approval)), **about)


def _prompt(approval: Approval) -> str:
    if approval.kind == "question":
        choices = "".join(f"\n{number}. {choice}" for number, choice in enumerate(approval.choices, 1))
        return f"{approval.subject}\n{choices}\n\nReply to this message, or send `/answer {approval.id} …`"
    subject = clip(approval.subject, 20_000, "`perdure approvals --json` shows it all")
    answers = f"Say yes or no, or send `/approve {approval.id}` or `/deny {approval.id}`"
    return f"Approval needed: this {approval.reason}.\n\n{code_block(subject)}\n\n{answers}"


def _outcome(turn: EndedTurn) -> str:
    reply = (turn.reply or "").strip()
    job = turn.extra.job
    if turn.merged_into or reply.startswith(SILENT):
        return ""
    if turn.kind == "job" and turn.status == "completed" and re.search(SILENT_JOB, reply):
        return ""
    if turn.status == "completed":
        if job and job.late:
            return f"(Late: this was due at {job.due}.)\n{reply}"
        return reply
    if turn.status == "cancelled":
        return f"Dropped: {one_line(turn.unread)}" if turn.unread and turn.kind == "chat" else "Stopped."
    if job:
        return f"The job {job.name} failed: {turn.error}"
    return f"That failed: {turn.error}"


async def retry(db: Query, owner: str, id_start: str) -> UndeliveredMessage:
    message = await _undelivered(db, owner, id_start)
    if not message.chat:
        raise ConflictError(f"That message has no chat to go to. Remove it with: perdure gateway drop {id_start}")
    await outbox.retry(db, message.id)
    return message


async def drop(db: Query, owner: str, id_start: str) -> UndeliveredMessage:
    message = await _undelivered(db, owner, id_start)
    await outbox.drop(db, owner, message.id)
    return message


async def _undelivered(db: Query, owner: str, id_start: str) -> UndeliveredMessage:
    found = await outbox.undelivered(db, owner, 2, id_start.lower())
    if not found:
        raise NotFoundError(f"No message {id_start} waits or has failed. `perdure gateway status` lists those that do.")
    if len(found) > 1:
        raise UsageError(f"Several ids start with {id_start}. `perdure gateway status --json` gives them in full.")
    return found[0]
