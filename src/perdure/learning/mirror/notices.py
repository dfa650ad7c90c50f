"""Who an edit is from, and telling the user what became of it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime

from perdure.core.ids import DEFAULT_OWNER
from perdure.learning import changes
from perdure.learning.changes import Author
from perdure.store import skills
from perdure.store.database import Transaction

CONFLICT = "file conflict"
NOT_READ = "file not read"
REWRITTEN = "file rewritten"
_BY_AGENT = "The file changed while the agent was at work, so the agent may have written it."
_HELD = "It changed while the agent was at work, so the edit waits for you in `perdure learned --pending`."


async def author_of(tx: Transaction, moments: Sequence[datetime]) -> Author:
    """Otherwise a file tool or a command would be a way round the evidence gate."""
    if await skills.agent_was_writing(tx, moments):
        return Author(DEFAULT_OWNER, "file", held=_BY_AGENT)
    return Author(DEFAULT_OWNER, "user")


@dataclass
class Notices:
    """They name lines and facts by number and quote nothing, so forgetting a fact need not look here."""

    texts: list[str] = field(default_factory=list)

    async def log(self, tx: Transaction, action: str, path: str, reason: str) -> None:
        """For `perdure learned`, and for the next turn to show."""
        await changes.make(tx, Author(DEFAULT_OWNER, "mirror"), action, path, reason)
        self.texts.append(f"{path}: {reason}")

    def held(self, path: str) -> None:
        self.texts.append(f"{path}: {_HELD}")
