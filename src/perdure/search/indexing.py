"""Works stored messages into the index."""

import asyncio

from perdure.search.terms import analyse, date_terms, speaker_terms
from perdure.store import search_index
from perdure.store.database import Database
from perdure.store.search_index import Document, FoundMessage, WaitingMessage

INDEXED_CHARACTERS = 100_000  # of one message
_BATCH = 1000
_TOLERATED_BACKLOG = 200
_TOLERATED_SECONDS = 20
_MOST_TERM_BYTES = 600_000  # a tsvector holds one megabyte
# Reviews and replays repeat a turn, batches are not the owner's history, and hits would find themselves.
_SKIPPED_KINDS = ("review", "batch", "replay")
_SKIPPED_TOOL = "session_search"


def text_of(message: FoundMessage) -> str:
    """What a message says, the calls that it makes included."""
    calls = [f"{call['name']} {call['arguments']}" for call in message.tool_calls if call["name"] != _SKIPPED_TOOL]
    lines = [message.content, *(call.replace("\\n", " ") for call in calls)]
    return "\n".join(filter(None, lines))


async def is_far_behind(db: Database) -> bool:
    """A search indexes what waits before it looks, so a few new messages need no workflow of their own."""
    return await search_index.backlog_exceeds(db, _TOLERATED_BACKLOG, _TOLERATED_SECONDS)


async def catch_up_all(db: Database) -> int:
    owners = await search_index.owners_behind(db)
    for owner in owners:
        await catch_up(db, owner)
    return len(owners)


async def catch_up(db: Database, owner: str) -> None:
    while await search_index.is_behind(db, owner):
        await index_batch(db, owner)


async def index_batch(db: Database, owner: str) -> None:
    async with db.transaction() as tx:
        rows = await search_index.take_backlog(tx, owner, _BATCH, INDEXED_CHARACTERS)
        if documents := await asyncio.to_thread(_documents, rows):
            await search_index.add(tx, owner, documents)


def _documents(rows: list[WaitingMessage]) -> list[Document]:
    documents = []
    last = dict[str, int]()
    for row in rows:
        text = text_of(row)[:INDEXED_CHARACTERS]
        tool = row.role == "tool"
        if row.kind in _SKIPPED_KINDS or (tool and row.name == _SKIPPED_TOOL) or not text.strip():
            continue
        last.setdefault(row.session_id, -1 if row.last_position is None else row.last_position)
        position = row.position
        if position is None:
            position = last[row.session_id] = last[row.session_id] + 1
        found = [term for term, _ in analyse(text)]
        terms = {*found, *date_terms(row.created_at), *speaker_terms("" if tool else row.name or "")}
        if position == 0:
            terms |= {term for term, _ in analyse(f"{row.title}\n{row.summary}")}
        if len(found) > 2000 and sum(len(term.encode()) + 4 for term in terms) > _MOST_TERM_BYTES:
            terms = set(list(dict.fromkeys(term for term in found if not term.startswith("=")))[:30_000])
        documents.append(Document(row, position, len(found), terms))
    return documents
