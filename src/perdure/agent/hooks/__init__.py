"""The features that join a turn. A new one is a subclass of TurnHooks and a line in HOOKS."""

import logging
from collections.abc import Awaitable, Callable
from typing import TypeVar

from perdure.agent.hooks.base import TurnHooks
from perdure.agent.hooks.chat import Chat
from perdure.agent.hooks.confinement import Confinement
from perdure.agent.hooks.folder_instructions import FolderInstructions
from perdure.agent.hooks.goal import Goal
from perdure.agent.hooks.honcho import Honcho
from perdure.agent.hooks.job_events import JobEvents
from perdure.agent.hooks.open_work import BackgroundCommands, OpenSubAgents
from perdure.agent.hooks.recall import Recall
from perdure.agent.hooks.replay import ReplayedSkills
from perdure.agent.hooks.review import Review
from perdure.agent.hooks.workflows import Workflows
from perdure.core.errors import SupersededError, UnavailableError

log = logging.getLogger(__name__)

T = TypeVar("T")

HOOKS: list[TurnHooks] = [
    Confinement(),
    Chat(),
    BackgroundCommands(),
    OpenSubAgents(),
    Workflows(),
    JobEvents(),
    Goal(),
    Honcho(),
    Recall(),
    ReplayedSkills(),
    Review(),
    FolderInstructions(),
]


async def gather(call: Callable[[TurnHooks], Awaitable[T]]) -> list[T]:
    """What each feature returns, less the empty answers. A fault in one of them does not fail the turn."""
    answers = []
    for hooks in HOOKS:
        try:
            answers.append(await call(hooks))
        except (UnavailableError, SupersededError):
            raise
        except Exception:
            log.exception("%s failed", type(hooks).__name__)
    return [answer for answer in answers if answer]
