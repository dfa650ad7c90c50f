"""The rows behind a fan-out, and the report of sub-agents that ran in the background."""

from perdure.agent import reports
from perdure.core.text import one_line
from perdure.core.workflow_names import TURN
from perdure.runtime.process import Runtime
from perdure.store import fanouts
from perdure.store.database import Transaction
from perdure.store.fanouts import FanoutRecord, Member
from perdure.tools.builtin import delegation
from perdure.workflows.contract import Child, Page

# Members that one run of the workflow starts beyond its window, which bounds its history.
_PAGE = 200


async def next_members(runtime: Runtime, fanout_id: str) -> Page:
    fanout = await fanouts.get(runtime.db, fanout_id)
    size = _PAGE + fanout.width
    members = await fanouts.members(runtime.db, fanout_id, unfinished=True, limit=size + 1)
    if not members:
        async with runtime.db.transaction() as tx:
            if await fanouts.close(tx, fanout_id) and fanout.background and fanout.kind == "agent":
                await _report(runtime, tx, fanout)
    return Page([_child(member) for member in members[:size]], fanout.width, more=len(members) > size)


def _child(member: Member) -> Child:
    summary = f"{member.kind} {member.number}: {one_line(member.text, 60)}"
    return Child(TURN, member.id, summary, member.session_id, member.kind)


async def _report(runtime: Runtime, tx: Transaction, fanout: FanoutRecord) -> None:
    members = await fanouts.members(tx, fanout.id)
    if all(member.status == "cancelled" for member in members):
        return
    assert fanout.turn_id
    parent = await runtime.turn(fanout.turn_id)
    text = f"[The sub-agents {fanout.id} have finished.]\n\n{delegation.page_of_answers(fanout.id, members, 0)}"
    await reports.queue(tx, parent, text)
