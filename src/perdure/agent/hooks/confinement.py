"""Tells the model what its commands cannot do, before it finds out by failing."""

from perdure.agent.hooks.base import TurnHooks
from perdure.backends import confinement
from perdure.core.settings.backends import LocalBackend
from perdure.runtime.process import Runtime
from perdure.store.sessions import SessionRecord
from perdure.store.turn_records import TurnRecord


class Confinement(TurnHooks):
    async def prompt_section(self, runtime: Runtime, turn: TurnRecord, session: SessionRecord) -> str:
        settings = turn.settings.backend(turn.backend)
        if isinstance(settings, LocalBackend) and settings.confine and not turn.settings.model.is_small:
            return confinement.described(settings)
        return ""
