"""Brings in messages that were said elsewhere."""

from collections import Counter
from contextlib import suppress

from perdure.schemas.history import ImportReport, PastMessage, number_repeats
from perdure.store import archive
from perdure.store.database import Database


class _RehearsedError(Exception):
    """Rolls the transaction back."""


async def import_messages(db: Database, owner: str, messages: list[PastMessage], dry_run: bool = False) -> ImportReport:
    """All or none. Those that are there already are skipped."""
    seen = Counter[int]()
    session_ids: dict[str, str] = {}
    placed = []
    with suppress(_RehearsedError):
        async with db.transaction() as tx:
            for message in messages:
                number_repeats(message, seen)
                if message.session not in session_ids:
                    title = message.title or message.content
                    session_ids[message.session] = await archive.session_for(
                        tx, owner, message.session, title, message.time
                    )
                placed.append(message.model_copy(update={"session": session_ids[message.session]}))
            added = await archive.add_messages(tx, owner, placed)
            if dry_run:
                raise _RehearsedError
    return ImportReport(sessions=list(session_ids.values()), imported=added, skipped=len(placed) - added)
