"""Tells the model what its turn must reach."""

from perdure.agent.hooks.base import TurnHooks
from perdure.core.text import code_block
from perdure.runtime.process import Runtime
from perdure.store.sessions import SessionRecord
from perdure.store.turn_records import TurnRecord


class Goal(TurnHooks):
    async def note_for_message(self, runtime: Runtime, turn: TurnRecord, session: SessionRecord) -> str:
        goal = turn.profile.goal
        if not goal:
            return ""
        parts = []
        if goal.until:
            parts += ["This turn ends only once this command passes. Mend the cause, and not the check."]
            parts += [code_block(goal.until)]
        if goal.text:
            named = "the message" if goal.text == turn.text else f"this goal: {goal.text}"
            parts += [
                f"This turn ends only once a judge, who reads your tool calls, finds done what is asked in {named}"
            ]
        return "\n".join(parts)
