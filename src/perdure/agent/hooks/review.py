"""After a turn: judge the skills that it used, and queue its review. The review is a turn in a session of its own."""

import json
from collections.abc import Sequence

from perdure.agent.hooks.base import TurnHooks
from perdure.core.workflow_names import CONVERSATION
from perdure.learning import form, learner, review, trace
from perdure.learning.skills import outcomes
from perdure.learning.trace import Trace, UserMessage
from perdure.runtime.process import Runtime
from perdure.runtime.side_models import with_model
from perdure.schemas.messages import StoredMessage
from perdure.schemas.submission import Submission
from perdure.store import sessions, skills, turns
from perdure.store.database import Transaction
from perdure.store.sessions import SessionRecord
from perdure.store.turn_records import TurnProgress, TurnRecord
from perdure.workflows.contract import Child


def _is_reviewed(turn: TurnRecord) -> bool:
    allowed = turn.profile.learn and turn.profile.recall and turn.settings.learning.review != "off"
    barred = {"memory", "skills"} <= {*turn.profile.without, *turn.settings.tools.disabled}
    return allowed and not barred and turn.kind in ("chat", "job")


class Review(TurnHooks):
    async def on_finish(
        self, runtime: Runtime, tx: Transaction, turn: TurnRecord, outcome: TurnProgress
    ) -> list[Child]:
        if outcome.status == "cancelled" or not turn.profile.recall:
            if turn.kind == "review" and outcome.status != "cancelled":
                await _apply_form(tx, turn, outcome)
            return []
        used = bool(await skills.uses_in(tx, turn.id))
        if turn.kind == "review" or not (used or turn.number > 1 or _is_reviewed(turn)):
            return []
        found = await trace.read(tx, turn)
        await outcomes.from_trace(tx, turn, found)
        if not _is_reviewed(turn) or not outcome.steps:
            return []
        why = review.trigger(found, turn.number, used)
        if not why and turn.settings.learning.review == "always":
            why = "the settings"
        if not why:
            return []
        corrected = found.correction()
        said = [each for each in found.said if each.turn_id == turn.id or (corrected and each.id >= corrected[0].id)]
        child = await _queue(runtime, tx, turn, found, said, why, review.key(turn.id))
        if not child:
            return []
        return [Child(CONVERSATION, child, f"review after {why}", child, "review")]

    async def before_compaction(
        self, runtime: Runtime, turn: TurnRecord, session: SessionRecord, rows: Sequence[StoredMessage]
    ) -> None:
        if not _is_reviewed(turn):
            return
        found = await trace.read(runtime.db, turn)
        leaving = {row["id"] for row in rows}
        if said := [each for each in found.said if each.id in leaving]:
            async with runtime.db.transaction() as tx:
                key = f"flush:{session.id}:{session.compacted_through}"
                await _queue(runtime, tx, turn, found, said, "messages leaving the context", key, flush=True)


async def _queue(
    runtime: Runtime,
    tx: Transaction,
    turn: TurnRecord,
    found: Trace,
    said: list[UserMessage],
    why: str,
    key: str,
    flush: bool = False,
) -> str | None:
    """Returns the review's session, or None if there is nothing to ask."""
    if await turns.with_key(tx, turn.owner, key):
        return None
    session = await sessions.get(tx, turn.session_id)
    settings = with_model(runtime, turn.settings, turn.settings.learning.review_model)
    if settings.model.is_small or settings.learning.review_form:
        asked = review.with_form(found, why, said, with_lesson=not flush)
    else:
        offered = {"memory", "skill_manage"} & {each["function"]["name"] for each in session.tools}
        asked = review.with_tools(found, why, bool(offered) and not flush, said, settings.model.context_window)
    if not asked:
        return None
    text, profile = asked
    profile.without += turn.profile.without
    child = await sessions.create(tx, turn.owner, parent=session, kind="review", title=f"Review of {turn.id}")
    submission = Submission(text=text, key=key, profile=profile, environment=turn.environment, source="review")
    await turns.add(tx, child, submission, settings, wake=flush, paid_by=turn)
    return child.id


async def _apply_form(tx: Transaction, turn: TurnRecord, outcome: TurnProgress) -> None:
    """The example comes from the record, so it is kept even if the model could not fill in the form."""
    asked = turn.profile.extra.review
    assert asked
    by = await learner.open_for(tx, turn)
    barred = {*turn.profile.without, *turn.settings.tools.disabled}
    sentences = [] if "memory" in barred else asked.sentences
    await form.apply(by, json.loads(outcome.reply or "{}"), sentences, asked.lesson and "skills" not in barred)
