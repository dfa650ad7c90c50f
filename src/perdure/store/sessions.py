"""Sessions and their lineage."""

import json
from typing import Any

from perdure.core.errors import NotFoundError
from perdure.core.ids import new_session_id
from perdure.core.text import one_line
from perdure.schemas.sessions import Session
from perdure.store.database import Query, Transaction

_INHERITED = {"root_id", "directory", "host", "backend", "model", "sandbox", "source"}


class SessionRecord(Session):
    owner: str
    root_id: str
    sandbox: str  # the session whose sandbox it works in
    system_prompt: str
    tools: list[dict[str, Any]]
    prompt_key: str
    todo: list[dict[str, str]]
    digest: str  # stands for the messages up to `compacted_through`
    compacted_through: int
    revision: int
    learned_window: dict[str, int]
    refusals: dict[str, dict[str, Any]]


def title_from(db: Query, text: str, length: int = 60) -> str:
    """It is redacted before it is cut, since the start of a key may not look like one."""
    return one_line(db.redact(text[:10_000]), length)


async def create(db: Query, owner: str, parent: SessionRecord | None = None, **columns: Any) -> SessionRecord:
    """A new session. With a parent it joins that lineage and, unless told otherwise, works in the same place."""
    session_id = columns.pop("id", None) or new_session_id()
    values: dict[str, Any] = {"id": session_id, "owner": owner, "root_id": session_id, "sandbox": session_id}
    if parent:
        values |= parent.model_dump(include=_INHERITED) | {"parent_id": parent.id}
    return await db.add(SessionRecord, "sessions", values | columns)


async def get(db: Query, session_id: str, owner: str | None = None) -> SessionRecord:
    session = await db.find(SessionRecord, "SELECT * FROM sessions WHERE id = %s", [session_id])
    if not session or owner not in (None, session.owner):
        raise NotFoundError(f"No session {session_id!r}. `perdure sessions list` shows them.")
    return session


async def recent(db: Query, owner: str, limit: int, every_kind: bool = False, offset: int = 0) -> list[Session]:
    sql = f"""SELECT {", ".join(Session.model_fields)} FROM sessions
              WHERE owner = %s AND (%s OR kind = 'chat') AND kind <> 'replay'
              ORDER BY updated_at DESC, id LIMIT %s OFFSET %s"""
    return await db.records(Session, sql, [owner, every_kind, limit, offset])


async def openings(db: Query, session_id: str) -> list[str]:
    """The starts of its first message and of its first turn, from either of which its title may have been made."""
    return await db.values(
        """(SELECT left(content, 10000) FROM messages WHERE session_id = %(session)s ORDER BY id LIMIT 1)
           UNION ALL (SELECT left(text, 10000) FROM turns WHERE session_id = %(session)s ORDER BY number LIMIT 1)""",
        {"session": session_id},
    )


async def change(db: Query, session_id: str, **columns: Any) -> None:
    await db.update("sessions", session_id, columns)


async def revise(db: Query, session_id: str) -> None:
    """Call after hiding, editing or removing messages, so that no worker goes on from its cached transcript."""
    await db.execute("UPDATE sessions SET revision = revision + 1, context_tokens = 0 WHERE id = %s", [session_id])


async def freeze_prompt(db: Query, session_id: str, prompt: str, tools: list[dict[str, Any]], key: str) -> None:
    await change(db, session_id, system_prompt=prompt, tools=json.dumps(tools), prompt_key=key)


async def compact(db: Query, session: SessionRecord, digest: str, through: int) -> bool:
    """Returns False if the transcript was revised since `session` was read."""
    return await db.any(
        """UPDATE sessions SET digest = %s, compacted_through = %s, revision = revision + 1, context_tokens = 0
           WHERE id = %s AND revision = %s RETURNING id""",
        [db.redact(digest), through, session.id, session.revision],
    )


async def lock(tx: Transaction, session_id: str, owner: str) -> SessionRecord:
    """Keep new turns out of the session until the transaction ends."""
    await tx.execute("SELECT FROM sessions WHERE id = %s AND owner = %s FOR NO KEY UPDATE", [session_id, owner])
    return await get(tx, session_id, owner)


async def expired(db: Query, days: int, background_days: int) -> list[str]:
    """Sessions past their time. Those of sub-agents and reviews go with their parents."""
    return await db.values(
        """SELECT id FROM sessions s WHERE (parent_id IS NULL OR kind = 'chat')
           AND updated_at < now() - make_interval(days => nullif(CASE kind WHEN 'chat' THEN %s ELSE %s END, 0))
           AND NOT EXISTS (SELECT FROM commands c WHERE c.session_id = s.id AND c.finished_at IS NULL)""",
        [days, background_days or days],
    )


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
    busy = await tx.any("SELECT id FROM turns WHERE session_id = ANY(%s) AND finished_at IS NULL", [ids])
    if busy or any(row["used"] for row in family):
        return []
    await tx.execute("DELETE FROM sessions WHERE id = ANY(%s)", [ids])
    return ids


async def reserve(tx: Transaction, session_id: str) -> SessionRecord | None:
    """The session with this id, if there is one. Others who ask for it wait until this transaction ends."""
    await tx.execute("SELECT pg_advisory_xact_lock(40, hashtext(%s))", [session_id])
    return await tx.find(SessionRecord, "SELECT * FROM sessions WHERE id = %s", [session_id])
