"""The rows behind a fan-out, and the report of sub-agents that ran in the background."""

from perdure.activities.adapter import adapter
from perdure.agent.hooks import TurnHooks
from perdure.core.fanout import HAS_ENDED, NEXT_MEMBERS, Page
from perdure.core.requests import TURN, Child
from perdure.core.text import one_line
from perdure.runtime.process import Runtime
from perdure.schemas.submission import Submission
from perdure.store import fanouts, sessions, turns
from perdure.store.database import Row, Transaction
from perdure.store.sessions import SessionRecord
from perdure.tools.builtin import delegation

# Members that one run of the workflow starts beyond its window, which bounds its history.
_PAGE = 200


@adapter(NEXT_MEMBERS)
async def next_members(runtime: Runtime, fanout_id: str) -> Page:
    fanout = await fanouts.get(runtime.db, fanout_id)
    size = _PAGE + fanout["width"]
    rows = await fanouts.members(runtime.db, fanout_id, unfinished=True, limit=size + 1)
    if not rows:
        async with runtime.db.transaction() as tx:
            if await fanouts.close(tx, fanout_id) and fanout["background"] and fanout["kind"] == "agent":
                await _report(runtime, tx, fanout)
    members = [
        Child(
            TURN,
            row["id"],
            f"{row['kind']} {row['number']}: {one_line(row['text'], 60)}",
            row["session_id"],
            row["kind"],
        )
        for row in rows[:size]
    ]
    return Page(members, fanout["width"], len(rows) > size)


@adapter(HAS_ENDED)
async def has_ended(runtime: Runtime, turn_id: str) -> bool:
    return bool((await turns.progress(runtime.db, turn_id))["finished_at"])


async def _report(runtime: Runtime, tx: Transaction, fanout: Row) -> None:
    members = await fanouts.members(tx, fanout["id"])
    if all(member["status"] == "cancelled" for member in members):
        return
    parent = await runtime.turn(fanout["turn_id"])
    text = f"[The sub-agents {fanout['id']} have finished.]\n\n{delegation.page_of_answers(fanout['id'], members, 0)}"
    profile = parent.profile.for_report()
    report = Submission(text=text, source="background", profile=profile, environment=parent.environment)
    await turns.add(tx, await sessions.get(tx, fanout["session_id"]), report, parent.settings, paid_by=parent)


class OpenSubAgents(TurnHooks):
    async def open_work(self, runtime: Runtime, session: SessionRecord) -> str:
        running = [
            row
            for row in await fanouts.listed(runtime.db, session.owner, "agent", session.id)
            if not row["finished_at"]
        ]
        lines = []
        for fanout in running:
            lines.append(f"{fanout['id']}: {fanout['ended']} of {fanout['total']} have ended")
            lines += [
                f"- {one_line(member['text'])}" for member in await fanouts.members(runtime.db, fanout["id"], limit=20)
            ]
        return (
            "\n".join(["Sub-agents at work, which will report back. Do not start them again:", *lines]) if lines else ""
        )


OPEN_SUB_AGENTS = OpenSubAgents()
