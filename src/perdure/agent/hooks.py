"""The points at which a feature joins a turn. Subclass TurnHooks in this package and make one instance."""

import logging
from collections.abc import Awaitable, Callable, Sequence
from functools import cache
from typing import TypeVar

from perdure.core.discovery import instances
from perdure.core.errors import SupersededError, UnavailableError
from perdure.core.requests import Child
from perdure.llm.transcript import Stored
from perdure.runtime.process import Runtime
from perdure.store.database import Row, Transaction
from perdure.store.sessions import SessionRecord
from perdure.store.turns import TurnRecord
from perdure.tools.context import ToolContext
from perdure.tools.tool import Result

log = logging.getLogger(__name__)
T = TypeVar("T")


class TurnHooks:
    """All but `on_finish` may run twice after a crash."""

    async def prompt_section(self, runtime: Runtime, turn: TurnRecord, session: SessionRecord) -> str:
        """A part of the system prompt, which is then frozen for the session."""
        return ""

    async def note_for_message(self, runtime: Runtime, turn: TurnRecord, session: SessionRecord) -> str:
        """Context that travels with the user's message."""
        return ""

    async def note_for_result(self, ctx: ToolContext, result: Result) -> str:
        """Context that travels with a tool's result."""
        return ""

    async def before_compaction(
        self, runtime: Runtime, turn: TurnRecord, session: SessionRecord, rows: Sequence[Stored]
    ) -> None:
        """The last look at messages that are about to leave the context."""

    async def open_work(self, runtime: Runtime, session: SessionRecord) -> str:
        """Unfinished work, read from rows, to restate after compaction."""
        return ""

    async def on_finish(self, runtime: Runtime, tx: Transaction, turn: TurnRecord, outcome: Row) -> list[Child]:
        """Runs in the transaction that ends the turn, so keep it short. Returns workflows to start and abandon."""
        return []


@cache
def _every() -> list[TurnHooks]:
    return instances("perdure.agent", TurnHooks)


async def gather(call: Callable[[TurnHooks], Awaitable[T]]) -> list[T]:
    """What each feature returns, less the empty answers. A fault in one of them does not fail the turn."""
    found = []
    for hooks in _every():
        try:
            found.append(await call(hooks))
        except (UnavailableError, SupersededError):
            raise
        except Exception:
            log.exception("%s failed", type(hooks).__name__)
    return [answer for answer in found if answer]
