"""Changing a session's transcript: undo, retry, branch and compress."""

import asyncio
from typing import Any

from pydantic import BaseModel, Field

from perdure.core.errors import ConflictError, PerdureError
from perdure.core.text import one_line
from perdure.runtime import intake
from perdure.schemas.submission import Image, Submission
from perdure.service.routing import Caller, route
from perdure.service.sessions import session_view
from perdure.service.turns import keyed, turn_view
from perdure.store import compactions, messages, seen_files, sessions, turns
from perdure.store.database import Row, Transaction, jsonb
from perdure.store.sessions import SessionRecord


class Branch(BaseModel):
    title: str = Field("", max_length=1000)


async def _idle(tx: Transaction, caller: Caller, session_id: str) -> SessionRecord:
    session = await sessions.lock(tx, session_id, caller.owner)
    if await turns.unfinished(tx, session_id):
        raise ConflictError("A turn is still running in this session. Wait for it, or stop it first.")
    return session


async def _take_back(tx: Transaction, session: SessionRecord) -> Row:
    last = await messages.hide_last_exchange(tx, session.id)
    if not last:
        raise ConflictError("There is no message to take back.")
    if last["id"] <= session.compacted_through:  # the digest tells of what was just hidden
        await sessions.change(tx, session.id, digest="", compacted_through=0)
    await sessions.revise(tx, session.id)
    return last


@route("POST", "/v1/sessions/{session}/undo")
async def undo(caller: Caller, session: str) -> dict[str, Any]:
    """Hide the last message and its answer from the model. Files stay as they are."""
    async with caller.db.transaction() as tx:
        last = await _take_back(tx, await _idle(tx, caller, session))
    return {"session": session, "text": last["content"]}


@route("POST", "/v1/sessions/{session}/retry", keyed=True)
async def retry(caller: Caller, session: str, body: Submission) -> dict[str, Any]:
    """Undo, and send the last message again, or `text` in its place if that is not empty."""
    body = await keyed(caller, body)
    async with caller.db.transaction() as tx:
        turn = await turns.with_key(tx, caller.owner, body.key) if body.key else None
        if not turn:
            last = await _take_back(tx, await _idle(tx, caller, session))
            again: dict[str, Any] = {"session": session}
            if not body.text:
                again |= {"text": last["content"], "images": [Image(**image) for image in last["images"]]}
            if last["turn_id"]:
                before = await turns.get(tx, last["turn_id"])
                extra = body.profile.extra.model_copy(
                    update={"skills": body.profile.extra.skills or before.profile.extra.skills}
                )
                again["profile"] = body.profile.model_copy(update={"extra": extra})
                again["environment"] = body.environment or before.environment
            turn = await intake.submit(caller.runtime, tx, caller.owner, body.model_copy(update=again))
        return turn_view(await turns.report(tx, turn.id))


@route("POST", "/v1/sessions/{session}/branch")
async def branch(caller: Caller, session: str, body: Branch) -> dict[str, Any]:
    """A copy of the session up to its last finished turn. Both work in the same directory and sandbox."""
    async with caller.db.transaction() as tx:
        parent = await sessions.lock(tx, session, caller.owner)
        title = one_line(caller.runtime.secrets.redact(body.title) or f"{parent.title} (branch)", 200)
        copy = await sessions.create(tx, caller.owner, parent, title=title, todo=jsonb(parent.todo))
        # The digest may tell of a running turn, which is not copied.
        digest = "" if await turns.unfinished(tx, session) else parent.digest
        through = await messages.copy(tx, session, copy.id, parent.compacted_through if digest else 0)
        await sessions.change(tx, copy.id, digest=digest, compacted_through=through)
        await seen_files.copy(tx, session, copy.id)
    return session_view(copy)


@route("POST", "/v1/sessions/{session}/compress")
async def compress(caller: Caller, session: str) -> dict[str, Any]:
    """Have the model summarise the older messages now. They stay stored and searchable."""
    async with caller.db.transaction() as tx:
        await _idle(tx, caller, session)
        if not (done := await turns.of_session(tx, session)):
            raise ConflictError("Send a message in this session first.")
        asked = await compactions.request(tx, caller.owner, session, done[-1]["id"])
    while (row := await compactions.get(caller.db, asked)) and not row["finished_at"]:
        await asyncio.sleep(0.1)
    if not row or row["error"]:
        raise PerdureError(f"Nothing was summarised: {row['error'] if row else 'the session was removed.'}")
    return {"session": session, "summarised": row["summarised"]}
