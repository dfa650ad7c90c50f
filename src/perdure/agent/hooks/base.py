"""The points at which a feature joins a turn."""

from collections.abc import Sequence

from perdure.runtime.process import Runtime
from perdure.schemas.messages import StoredMessage
from perdure.store.database import Transaction
from perdure.store.sessions import SessionRecord
from perdure.store.turn_records import TurnProgress, TurnRecord
from perdure.tools.context import ToolContext
from perdure.tools.tool import Result
from perdure.workflows.contract import Child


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
        self, runtime: Runtime, turn: TurnRecord, session: SessionRecord, rows: Sequence[StoredMessage]
    ) -> None:
        """The last look at messages that are about to leave the context."""

    async def open_work(self, runtime: Runtime, session: SessionRecord) -> str:
        """Unfinished work, read from rows, to restate after compaction."""
        return ""

    async def on_finish(
        self, runtime: Runtime, tx: Transaction, turn: TurnRecord, outcome: TurnProgress
    ) -> list[Child]:
        """Runs in the transaction that ends the turn, so keep it short. Returns workflows to start and abandon."""
        return []
