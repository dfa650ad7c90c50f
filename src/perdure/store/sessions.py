"""Sessions and their lineage."""

import json
from dataclasses import dataclass, fields
from datetime import datetime
from typing import Any

from perdure.core.errors import NotFoundError
from perdure.core.ids import new_session_id
from perdure.store.database import Query, Row


@dataclass(frozen=True)
class Session:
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
    turn_count: int
    created_at: datetime
    updated_at: datetime

    @classmethod
    def of(cls, row: Row) -> "Session":
        return cls(*(row[field.name] for field in fields(cls)))


async def create(db: Query, owner: str, parent: Session | None = None, **columns: Any) -> Session:
    """A new session. With a parent it joins that lineage and, unless told otherwise, works in the same place."""
    session_id = columns.pop("id", None) or new_session_id()
    values: dict[str, Any] = {"id": session_id, "owner": owner, "root_id": session_id, "sandbox": session_id}
    if parent:
        inherited = ("root_id", "directory", "host", "backend", "model", "sandbox", "source")
        values |= {"parent_id": parent.id} | {name: getattr(parent, name) for name in inherited}
    row = await db.insert("sessions", values | columns)
    assert row
    return Session.of(row)


async def get(db: Query, session_id: str, owner: str | None = None) -> Session:
    row = await db.first("SELECT * FROM sessions WHERE id = %s", [session_id])
    if not row or owner not in (None, row["owner"]):
        raise NotFoundError(f"No session {session_id!r}. `perdure sessions list` shows them.")
    return Session.of(row)


async def recent(db: Query, owner: str, limit: int, every_kind: bool = False) -> list[Session]:
    rows = await db.all(
        "SELECT * FROM sessions WHERE owner = %s AND (%s OR kind = 'chat') ORDER BY updated_at DESC LIMIT %s",
        [owner, every_kind, limit],
    )
    return [Session.of(row) for row in rows]


async def change(db: Query, session_id: str, **columns: Any) -> None:
    await db.update("sessions", session_id, columns)


async def revise(db: Query, session_id: str) -> None:
    """Call after hiding, editing or removing messages, so that no worker goes on from its cached transcript."""
    await db.all("UPDATE sessions SET revision = revision + 1, context_tokens = 0 WHERE id = %s", [session_id])


async def freeze_prompt(db: Query, session_id: str, prompt: str, tools: list[dict[str, Any]], key: str) -> None:
    await change(db, session_id, system_prompt=prompt, tools=json.dumps(tools), prompt_key=key)


async def compact(db: Query, session: Session, digest: str, through: int) -> bool:
    """Returns False if the transcript was revised since `session` was read."""
    row = await db.first(
        """UPDATE sessions SET digest = %s, compacted_through = %s, revision = revision + 1, context_tokens = 0
           WHERE id = %s AND revision = %s RETURNING id""",
        [digest, through, session.id, session.revision],
    )
    return bool(row)
