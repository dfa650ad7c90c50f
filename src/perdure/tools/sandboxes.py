"""Finds and starts a session's sandbox."""

import re

from perdure.backends.registry import KINDS, sandbox_for
from perdure.backends.runner import Runner
from perdure.backends.sandbox import SandboxSpec
from perdure.store.sessions import Session
from perdure.store.turns import Turn
from perdure.tools.runtime import Runtime


def host_bound(turn: Turn) -> bool:
    return KINDS[turn.settings.backend(turn.backend).kind].host_bound


def is_at_hand(runtime: Runtime, turn: Turn, session: Session) -> bool:
    """Whether this worker can use the sandbox at once, so that a local activity may be interrupted in it harmlessly."""
    return turn.settings.backend(turn.backend).kind == "local" and session.host == runtime.host


async def open_runner(runtime: Runtime, turn: Turn, session: Session, notices: list[str]) -> Runner:
    """Start or wake the sandbox. Whatever the model should know about it is appended to `notices`."""
    name = re.sub(r"[^A-Za-z0-9-]", "-", f"{session.sandbox}-{turn.backend}")
    settings = turn.settings.backend(turn.backend)
    spec = SandboxSpec(name, turn.owner, turn.backend, settings, session.directory, runtime.home, runtime.secrets)
    sandbox = sandbox_for(spec)
    return Runner(sandbox, await sandbox.start(), session.id)
