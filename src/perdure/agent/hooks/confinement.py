"""Tells the model where its commands run and what they cannot do, before it finds out by failing."""

from perdure.agent.hooks.base import TurnHooks
from perdure.backends import confinement
from perdure.core.settings.backends import LocalBackend, SshBackend
from perdure.runtime.process import Runtime
from perdure.store.sessions import SessionRecord
from perdure.store.turn_records import TurnRecord


class Confinement(TurnHooks):
    async def prompt_section(self, runtime: Runtime, turn: TurnRecord, session: SessionRecord) -> str:
        settings = turn.settings.backend(turn.backend)
        if turn.settings.model.is_small:
            return ""
        if isinstance(settings, SshBackend):
            return f"Commands and file tools run over SSH on {settings.host}, and not on the user's own computer."
        if not isinstance(settings, LocalBackend):
            return f"Commands and file tools run in a {settings.kind} sandbox."
        return confinement.described(settings) if settings.confine else ""
