"""Who an edit is from, and telling the user what became of it."""

from collections.abc import Sequence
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


async def author_of(tx: Transaction, moments: Sequence[datetime]) -> Author:
    """Otherwise a file tool or a command would be a way round the evidence gate."""
    if await skills.agent_was_writing(tx, moments):
        return Author(DEFAULT_OWNER, "file", held=_BY_AGENT)
    return Author(DEFAULT_OWNER, "user")


async def log(tx: Transaction, action: str, path: str, reason: str) -> None:
    """For `perdure learned` and the next turn. A reason quotes no fact, so forgetting one need not look here."""
    await changes.make(tx, Author(DEFAULT_OWNER, "mirror"), action, path, reason)
