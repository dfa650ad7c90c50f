"""Wakes a script when its sub-agent ends, and tells a conversation how its workflow has ended."""

from perdure.agent import reports
from perdure.agent.hooks.base import TurnHooks
from perdure.runtime.process import Runtime
from perdure.scripts import results
from perdure.scripts.functions import FUNCTIONS
from perdure.store import reconciling, script_calls, scripts, turns
from perdure.store.database import Transaction
from perdure.store.sessions import SessionRecord
from perdure.store.turn_records import TurnProgress, TurnRecord
from perdure.workflows.contract import Child

_MOST_RESTATED = 20


class Workflows(TurnHooks):
    async def open_work(self, runtime: Runtime, session: SessionRecord) -> str:
        known = await scripts.listed(runtime.db, session.owner, _MOST_RESTATED, session.root_id)
        lines = [f"- {each.workflow} ({each.name}): {each.status}" for each in known if not each.ended]
        if not lines or session.kind != "chat":
            return ""
        return "\n".join(["Workflows at work, which will report back. Do not start them again:", *lines])

    async def on_finish(
        self, runtime: Runtime, tx: Transaction, turn: TurnRecord, outcome: TurnProgress
    ) -> list[Child]:
        if turn.parent_id and turn.fanout == turn.parent_id:  # a script stands in for its sub-agents' fan-out
            await reconciling.wake_turn(tx, turn.parent_id)
        if turn.kind == "workflow":
            await results.collect(tx, turn.id)
            await script_calls.drop(tx, turn.id, [*FUNCTIONS], ["queued", "running"])
            await _report(tx, turn, outcome)
        return []


async def _report(tx: Transaction, turn: TurnRecord, outcome: TurnProgress) -> None:
    script = await scripts.get(tx, turn.id)
    if not script.started_by or outcome.status == "cancelled":
        return
    ending = "has finished. Its result follows"
    if outcome.status == "failed":
        ending = "has failed, with the error below. Its `retry` takes a mended script, and repeats no finished call"
    text = (
        f"[The workflow {turn.session_id} {ending}. This note is from Perdure, and not the user's words.]\n"
        f"{outcome.error or outcome.reply}"
    )
    await reports.queue(tx, await turns.get(tx, script.started_by), text)
