"""Sessions and their lineage."""

import json
from dataclasses import dataclass, fields
from datetime import datetime
from typing import Any

from perdure.core.errors import NotFoundError
from perdure.core.ids import new_session_id
from perdure.store.database import Query, Row, Transaction


@dataclass(frozen=True)
class SessionRecord:
    id: str
    owner: str
    kind: str
    source: str
    title: str
    summary: str
    parent_id: str | None
    root_id: str
    directory: str
    host: str
    backend: str
    model: str
    sandbox: str
    system_prompt: str
    tools: list[dict[str, Any]]
    prompt_key: str
    todo: list[dict[str, str]]
    digest: str
    compacted_through: int
    revision: int
    context_tokens: int
    learned_window: dict[str, int]
    refusals: dict[str, dict[str, Any]]
    turn_count: int
    created_at: datetime
    updated_at: datetime

    @classmethod
    def of(cls, row: Row) -> "SessionRecord":
        return cls(*(row[field.name] for field in fields(cls)))


async def create(db: Query, owner: str, parent: SessionRecord | None = None, **columns: Any) -> SessionRecord:
    """A new session. With a parent it joins that lineage and, unless told otherwise, works in the same place."""
    session_id = columns.pop("id", None) or new_session_id()
    values: dict[str, Any] = {"id": session_id, "owner": owner, "root_id": session_id, "sandbox": session_id}
    if parent:
        inherited = ("root_id", "directory", "host", "backend", "model", "sandbox", "source")
        values |= {"parent_id": parent.id} | {name: getattr(parent, name) for name in inherited}
    row = await db.insert("sessions", values | columns)
    assert row
    return SessionRecord.of(row)


async def get(db: Query, session_id: str, owner: str | None = None) -> SessionRecord:
    row = await db.first("SELECT * FROM sessions WHERE id = %s", [session_id])
    if not row or owner not in (None, row["owner"]):
        raise NotFoundError(f"No session {session_id!r}. `perdure sessions list` shows them.")
    return SessionRecord.of(row)


async def recent(db: Query, owner: str, limit: int, every_kind: bool = False) -> list[SessionRecord]:
    rows = await db.all(
        "SELECT * FROM sessions WHERE owner = %s AND (%s OR kind = 'chat') ORDER BY updated_at DESC, id LIMIT %s",
        [owner, every_kind, limit],
    )
    return [SessionRecord.of(row) for row in rows]


async def change(db: Query, session_id: str, **columns: Any) -> None:
    await db.update("sessions", session_id, columns)


async def count_context(db: Query, session_id: str, tokens: int) -> SessionRecord:
    """Note the provider's count of the context, and return the session as it now stands."""
    sql = "UPDATE sessions SET context_tokens = %s WHERE id = %s RETURNING *"
    return SessionRecord.of(await db.one(sql, [tokens, session_id]))


async def revise(db: Query, session_id: str) -> None:
    """Call after hiding, editing or removing messages, so that no worker goes on from its cached transcript."""
    await db.all("UPDATE sessions SET revision = revision + 1, context_tokens = 0 WHERE id = %s", [session_id])


async def freeze_prompt(db: Query, session_id: str, prompt: str, tools: list[dict[str, Any]], key: str) -> None:
    await change(db, session_id, system_prompt=prompt, tools=json.dumps(tools), prompt_key=key)


async def compact(db: Query, session: SessionRecord, digest: str, through: int) -> bool:
    """Returns False if the transcript was revised since `session` was read."""
    row = await db.first(
        """UPDATE sessions SET digest = %s, compacted_through = %s, revision = revision + 1, context_tokens = 0
           WHERE id = %s AND revision = %s RETURNING id""",
        [digest, through, session.id, session.revision],
    )
    return bool(row)


async def lock(tx: Transaction, session_id: str, owner: str) -> SessionRecord:
    """Keep new turns out of the session until the transaction ends."""
    await tx.all("SELECT FROM sessions WHERE id = %s AND owner = %s FOR NO KEY UPDATE", [session_id, owner])
    return await get(tx, session_id, owner)


async def expired(db: Query, days: int, background_days: int) -> list[str]:
    """Sessions past their time. Those of sub-agents and reviews go with their parents."""
    rows = await db.all(
        """SELECT id FROM sessions s WHERE (parent_id IS NULL OR kind = 'chat')
           AND updated_at < now() - make_interval(days => nullif(CASE kind WHEN 'chat' THEN %s ELSE %s END, 0))
           AND NOT EXISTS (SELECT FROM commands c WHERE c.session_id = s.id AND c.finished_at IS NULL)""",
        [days, background_days or days],
    )
    return [row["id"] for row in rows]


async def remove(tx: Transaction, session_id: str, idle_days: int = 0) -> list[str]:
    """Remove a session with its sub-agents and reviews, but not its branches.

    Returns their ids, or none if one of them has an unfinished turn or was used in the last `idle_days`.
    """
    family = await tx.all(
        """WITH RECURSIVE family AS (
               SELECT id FROM sessions WHERE id = %s
               UNION SELECT s.id FROM sessions s JOIN family ON s.parent_id = family.id WHERE s.kind <> 'chat')
           SELECT id, updated_at > now() - make_interval(days => nullif(%s, 0)) AS used
           FROM sessions WHERE id IN (SELECT id FROM family) ORDER BY id FOR UPDATE""",
        [session_id, idle_days],
    )
    ids = [row["id"] for row in family]
    busy = await tx.first("SELECT id FROM turns WHERE session_id = ANY(%s) AND finished_at IS NULL", [ids])
    if busy or any(row["used"] for row in family):
        return []
    await tx.all("DELETE FROM sessions WHERE id = ANY(%s)", [ids])
    return ids


async def reserve(tx: Transaction, session_id: str) -> SessionRecord | None:
    """The session with this id, if there is one. Others who ask for it wait until this transaction ends."""
    await tx.all("SELECT pg_advisory_xact_lock(40, hashtext(%s))", [session_id])
    row = await tx.first("SELECT * FROM sessions WHERE id = %s", [session_id])
    return SessionRecord.of(row) if row else None
