"""Tells the user of conflicts and unread edits in the Markdown mirror."""

from perdure.agent.hooks.base import TurnHooks
from perdure.core.ids import DEFAULT_OWNER
from perdure.learning.mirror.syncing import Mirror
from perdure.runtime.process import Runtime
from perdure.store import events
from perdure.store.sessions import SessionRecord
from perdure.store.turn_records import TurnRecord


class MirrorNotices(TurnHooks):
    async def note_for_message(self, runtime: Runtime, turn: TurnRecord, session: SessionRecord) -> str:
        if turn.owner == DEFAULT_OWNER and turn.kind == "chat":
            for notice in await runtime.shared(Mirror).take_notices():
                await events.notice(runtime.db, turn.id, notice)
        return ""
