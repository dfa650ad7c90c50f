"""After a turn: judge the skills that it used, and have it reviewed. The review is a turn in a session of its own."""

from collections.abc import Sequence

from perdure.agent.hooks.base import TurnHooks
from perdure.core.workflow_names import CONVERSATION
from perdure.learning import announcing, trace
from perdure.learning.reviews import applying, known, queueing
from perdure.learning.skills import outcomes
from perdure.runtime.process import Runtime
from perdure.schemas.messages import StoredMessage
from perdure.store import changes, sessions, skills
from perdure.store.database import Transaction
from perdure.store.sessions import SessionRecord
from perdure.store.turn_records import TurnProgress, TurnRecord
from perdure.workflows.contract import Child


class Review(TurnHooks):
    async def note_for_message(self, runtime: Runtime, turn: TurnRecord, session: SessionRecord) -> str:
        origin = turn.profile.extra.review
        if turn.kind == "review" and origin and origin.is_form:
            return await known.note(runtime, turn, origin, session.directory)
        if turn.kind == "chat" and await changes.any_untold(runtime.db, turn.owner):
            async with runtime.db.transaction() as tx:
                await announcing.in_turn(tx, turn)
        return ""

    async def on_finish(
        self, runtime: Runtime, tx: Transaction, turn: TurnRecord, outcome: TurnProgress
    ) -> list[Child]:
        if turn.kind == "review":
            await applying.finish(runtime, tx, turn, outcome)
            session = await sessions.get(tx, turn.session_id)
            await announcing.to_chat(tx, turn, session.parent_id or "")
            return []

        is_stopped = outcome.status == "cancelled"
        is_judged = turn.profile.recall and not is_stopped and bool(await skills.uses_in(tx, turn.id))
        is_reviewed = queueing.is_reviewed(turn) and outcome.steps > 0
        if not (is_judged or is_reviewed):
            return []
        found = await trace.read(tx, turn)
        if is_judged:
            await outcomes.from_trace(tx, turn, found)
        if is_reviewed and (review := await queueing.after_turn(runtime, tx, turn, found, is_stopped)):
            return [Child(CONVERSATION, review, "review", review, "review")]
        return []

    async def before_compaction(
        self, runtime: Runtime, turn: TurnRecord, session: SessionRecord, rows: Sequence[StoredMessage]
    ) -> None:
        async with runtime.db.transaction() as tx:
            await queueing.start(runtime, tx, session.id, "messages leaving the context", "now")
