"""Opening, changing, branching and removing sessions, and changing their transcripts."""

import asyncio
import hashlib

from perdure.core import settings as config
from perdure.core.errors import ConflictError, PerdureError
from perdure.runtime import intake
from perdure.runtime.process import Runtime
from perdure.schemas.messages import StoredMessage
from perdure.schemas.sessions import Compaction, NewSession, SessionChange
from perdure.store import compactions, messages, search_index, seen_files, sessions, turns
from perdure.store.database import Database, Transaction, jsonb
from perdure.store.sessions import SessionRecord

_LONGEST_TITLE = 200


async def open_new(runtime: Runtime, owner: str, new: NewSession, key: str | None) -> SessionRecord:
    columns = _checked_columns(runtime, new) | {"source": new.source}
    async with runtime.db.transaction() as tx:
        if key := key or new.key:
            session_id = "k-" + hashlib.sha256(f"{owner} {key}".encode()).hexdigest()[:20]
            if known := await sessions.reserve(tx, session_id):
                return known
            columns |= {"id": session_id}
        session = await intake.open_session(runtime, tx, owner, new.directory, **columns)
        for message in new.messages:
            await messages.add_past(tx, owner, session.id, message)
    return session


async def change(runtime: Runtime, owner: str, session_id: str, wanted: SessionChange) -> SessionRecord:
    await sessions.get(runtime.db, session_id, owner)
    if columns := _checked_columns(runtime, wanted):
        async with runtime.db.transaction() as tx:
            if "title" in columns:
                await search_index.index_again(tx, owner, session_id)
            await sessions.change(tx, session_id, **columns)
    return await sessions.get(runtime.db, session_id)


def _checked_columns(runtime: Runtime, wanted: SessionChange) -> dict[str, str]:
    if wanted.model:
        intake.settings_for(runtime, wanted.model)
    if wanted.backend:
        config.load(runtime.home).backend(wanted.backend)
    title = sessions.title_from(runtime.db, wanted.title or "", _LONGEST_TITLE)
    columns = {"title": title, "model": wanted.model, "backend": wanted.backend}
    return {name: value for name, value in columns.items() if value}


async def remove(db: Database, owner: str, session_id: str) -> list[str]:
    async with db.transaction() as tx:
        await sessions.get(tx, session_id, owner)
        removed = await sessions.remove(tx, session_id)
    if not removed:
        raise ConflictError(f"A turn is still running in {session_id}. Wait for it, or stop it first.")
    return removed


async def branch(db: Database, owner: str, session_id: str, title: str) -> SessionRecord:
    async with db.transaction() as tx:
        parent = await sessions.lock(tx, session_id, owner)
        title = sessions.title_from(tx, title or f"{parent.title} (branch)", _LONGEST_TITLE)
        copy = await sessions.create(tx, owner, parent, title=title, todo=jsonb(parent.todo))
        # The digest may tell of a running turn, which is not copied.
        if parent.digest and not await turns.unfinished(tx, session_id):
            through = await messages.copy(tx, session_id, copy.id, parent.compacted_through)
            await sessions.change(tx, copy.id, digest=parent.digest, compacted_through=through)
        else:
            await messages.copy(tx, session_id, copy.id, through=0)
        await seen_files.copy(tx, session_id, copy.id)
    return copy


async def take_back(tx: Transaction, owner: str, session_id: str) -> StoredMessage:
    """Hide the last message and its answer from the model, and return that message."""
    session = await lock_idle(tx, owner, session_id)
    last = await messages.hide_last_exchange(tx, session.id)
    if not last:
        raise ConflictError("There is no message to take back.")
    await revise_from(tx, session, last["id"])
    return last


async def revise_from(tx: Transaction, session: SessionRecord, message_id: int) -> None:
    """Call after hiding the messages from this one on, or showing them again."""
    if message_id <= session.compacted_through:  # the digest tells of them
        await sessions.change(tx, session.id, digest="", compacted_through=0)
    await sessions.revise(tx, session.id)


async def compact(db: Database, owner: str, session_id: str) -> Compaction:
    """Ask for a compaction, and wait while a workflow makes it."""
    async with db.transaction() as tx:
        session = await lock_idle(tx, owner, session_id)
        if not session.turn_count:
            raise ConflictError("Send a message in this session first.")
        requested = await compactions.request(tx, owner, session_id, await turns.latest_id(tx, session_id))

    while (compaction := await compactions.find(db, requested.id)) and not compaction.finished_at:
        await asyncio.sleep(0.1)
    if not compaction:
        raise PerdureError("Nothing was summarised: the session was removed.")
    if compaction.error:
        raise PerdureError(f"Nothing was summarised: {compaction.error}")
    return Compaction(session=session_id, summarised=compaction.summarised or 0)


async def lock_idle(tx: Transaction, owner: str, session_id: str) -> SessionRecord:
    session = await sessions.lock(tx, session_id, owner)
    if await turns.unfinished(tx, session_id):
        raise ConflictError("A turn is still running in this session. Wait for it, or stop it first.")
    return session
