"""Gives a replay its skills, in place of those that would be recalled."""

from perdure.agent.hooks.base import TurnHooks
from perdure.learning import briefing
from perdure.learning.replays import shown
from perdure.runtime.process import Runtime
from perdure.store.sessions import SessionRecord
from perdure.store.turn_records import TurnRecord


class ReplayedSkills(TurnHooks):
    async def note_for_message(self, runtime: Runtime, turn: TurnRecord, session: SessionRecord) -> str:
        if turn.kind != "replay":
            return ""
        model = turn.settings.model
        room = min(briefing.room_for("skill", model), model.context_window // 4)
        rows = await shown.in_turn(runtime.db, turn)
        return "\n\n".join(briefing.skill(row, turn.text, model.is_small, room) for row in rows)
