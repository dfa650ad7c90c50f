"""Sandboxes: which exist, who uses them, and when they are due to be stopped or removed."""

from datetime import datetime
from typing import Any, Literal

from pydantic import TypeAdapter, field_validator

from perdure.core.errors import NotFoundError, PerdureError, UsageError
from perdure.core.settings.backends import BackendSettings
from perdure.core.settings.section import STORED
from perdure.schemas.base import Schema
from perdure.schemas.sandboxes import Sandbox, SandboxState
from perdure.store import reconciling
from perdure.store.commands import IS_TO_CUT
from perdure.store.database import Query

Request = Literal["stop", "remove", "tidy"]
_SETTINGS: TypeAdapter[BackendSettings] = TypeAdapter(BackendSettings)
_TURNS = "sessions s JOIN turns t ON t.session_id = s.id"
_ITS = "s.sandbox = b.session_id AND t.backend = b.backend"
_IDLE = "now() - (b.settings->>'idle_minutes')::float * interval '1 minute'"
# A turn that waits for its user does not count.
_BUSY = f"""(EXISTS (SELECT FROM {_TURNS} WHERE {_ITS} AND t.finished_at IS NULL AND t.status = 'running')
    OR EXISTS (SELECT FROM {_TURNS} JOIN commands c ON c.turn_id = t.id WHERE {_ITS} AND c.finished_at IS NULL))"""
# Only a chat is ever continued, so the sandbox of any other session goes as soon as it is idle.
_ABANDONED = f"""((b.used_at < now() - (b.settings->>'keep_days')::float * interval '1 day'
        OR NOT EXISTS (SELECT FROM sessions s WHERE s.sandbox = b.session_id AND s.kind = 'chat'))
    AND NOT EXISTS (SELECT FROM {_TURNS} WHERE {_ITS} AND t.finished_at IS NULL))"""
_DUE = f"""b.state <> 'removed' AND b.requested IS NULL AND b.retry_at < now() AND b.used_at < {_IDLE}
    AND ((b.state <> 'stopped' AND b.settings->>'kind' <> 'local') OR {_ABANDONED}) AND NOT {_BUSY}
    AND NOT EXISTS (SELECT FROM {_TURNS} JOIN commands c ON c.turn_id = t.id
                    WHERE {_ITS} AND c.finished_at > {_IDLE})"""


class SandboxRecord(Schema):
    id: str
    owner: str
    session_id: str
    backend: str
    settings: BackendSettings
    directory: str
    host: str  # empty if any worker can reach it
    state: SandboxState
    was: str  # its state before this start
    requested: Request | None
    instance: str
    disk: str
    saved: str  # the provider's snapshot
    survey: dict[str, Any]
    loss: str
    lost_at: datetime | None
    told: list[str]  # the sessions that know of the loss
    error: str
    error_code: str
    created_at: datetime
    used_at: datetime
    busy: bool = False  # known only in a listing

    @field_validator("settings", mode="before")
    @classmethod
    def _stored_settings(cls, stored: dict[str, Any]) -> BackendSettings:
        return _SETTINGS.validate_python(stored, extra="ignore", context=STORED)

    def public(self) -> Sandbox:
        return Sandbox.of(self, session=self.session_id, kind=self.settings.kind)


async def use(db: Query, **values: Any) -> SandboxRecord:
    """If the answer has a request, it is being stopped, removed or tidied; ask again."""
    return await db.record(
        SandboxRecord,
        """INSERT INTO sandboxes AS b (id, owner, session_id, backend, settings, directory, host)
           VALUES (%(id)s, %(owner)s, %(session_id)s, %(backend)s, %(settings)s, %(directory)s, %(host)s)
           ON CONFLICT (id) DO UPDATE SET used_at = now(), settings = excluded.settings, error = '',
               was = CASE b.state WHEN 'starting' THEN b.was ELSE b.state END,
               state = CASE b.state WHEN 'awake' THEN 'awake' ELSE 'starting' END
           RETURNING *""",
        values,
    )


async def started(db: Query, name: str, instance: str, disk: str, saved: str, loss: str) -> SandboxRecord:
    if loss:
        sql = "UPDATE sandboxes SET loss = %s, lost_at = now(), told = '{}' WHERE id = %s AND instance <> %s"
        await db.execute(sql, [loss, name, instance])
    sql = "UPDATE sandboxes SET state = 'awake', instance = %s, disk = %s, saved = %s WHERE id = %s RETURNING *"
    return await db.record(SandboxRecord, sql, [instance, disk, saved, name])


async def mark_told(db: Query, name: str, session_id: str) -> None:
    await db.execute("UPDATE sandboxes SET told = array_append(told, %s) WHERE id = %s", [session_id, name])


async def change(db: Query, name: str, **columns: Any) -> None:
    await db.update("sandboxes", name, columns)


async def find(db: Query, name: str) -> SandboxRecord | None:
    return await db.find(SandboxRecord, "SELECT * FROM sandboxes WHERE id = %s", [name])


async def of_owner(db: Query, owner: str, reference: str | None = None) -> list[SandboxRecord]:
    """The latest first. `reference` keeps those with that id, or of that session."""
    return await db.records(
        SandboxRecord,
        f"""SELECT *, {_BUSY} AS busy FROM sandboxes b WHERE owner = %(owner)s AND state <> 'removed'
                AND (%(it)s::text IS NULL OR id = %(it)s OR session_id = %(it)s
                     OR session_id = (SELECT sandbox FROM sessions WHERE id = %(it)s))
            ORDER BY used_at DESC LIMIT 10000""",
        {"owner": owner, "it": reference},
    )


async def get(db: Query, owner: str, reference: str) -> SandboxRecord:
    found = await of_owner(db, owner, reference)
    if not found:
        raise NotFoundError(f"No sandbox {reference!r}. `perdure sandboxes list` shows them.")
    if len(found) > 1:
        raise UsageError(f"That session has several sandboxes. Name one: {', '.join(each.id for each in found)}.")
    return found[0]


async def request_due(db: Query, host: str, most: int) -> None:
    """Ask for idle sandboxes to be stopped and abandoned ones to be removed, with `most` under way at a time."""
    await db.execute(
        f"""UPDATE sandboxes b SET requested = CASE WHEN {_ABANDONED} THEN 'remove' ELSE 'stop' END WHERE id IN (
                SELECT id FROM sandboxes b WHERE host IN ('', %(host)s) AND {_DUE}
                LIMIT greatest(0, %(most)s - (
                    SELECT count(*) FROM sandboxes WHERE requested IS NOT NULL AND host IN ('', %(host)s)))
                FOR UPDATE SKIP LOCKED)""",
        {"host": host, "most": most},
    )


async def request_tidying(db: Query, host: str, most: int) -> None:
    """For those with large output to cut, and once a day for those in use. One that sleeps is not woken for it."""
    await db.execute(
        f"""UPDATE sandboxes SET requested = 'tidy' WHERE id IN (
                SELECT id FROM sandboxes b
                WHERE host IN ('', %(host)s) AND state = 'awake' AND requested IS NULL AND retry_at < now()
                AND (tidied_at < least(used_at, now() - interval '1 day')
                     OR (session_id, backend) IN (
                         SELECT s.sandbox, t.backend FROM {_TURNS} JOIN commands c ON c.turn_id = t.id
                         WHERE {IS_TO_CUT}))
                LIMIT %(most)s FOR UPDATE SKIP LOCKED)""",
        {"host": host, "most": most},
    )


async def mark_tidied(db: Query, name: str) -> None:
    await db.execute("UPDATE sandboxes SET requested = NULL, tidied_at = now() WHERE id = %s", [name])


async def request(db: Query, name: str, wanted: Request, force: bool) -> bool:
    """Returns False if another request is under way or, without `force`, if the sandbox is in use."""
    sql = f"""UPDATE sandboxes b SET requested = %s, error = ''
              WHERE id = %s AND requested IS NULL AND (%s OR NOT {_BUSY}) RETURNING id"""
    accepted = await db.any(sql, [wanted, name, force])
    if accepted:
        await reconciling.request(db)
    return accepted


async def fulfil(db: Query, name: str, state: SandboxState) -> None:
    await change(db, name, state=state, requested=None, error="")
    await reconciling.request(db)  # there is room for the next that is due


async def fail(db: Query, name: str, error: Exception) -> None:
    code = error.code if isinstance(error, PerdureError) else PerdureError.code
    message = db.redact(str(error) or type(error).__name__)[:500]
    await db.execute(
        """UPDATE sandboxes SET requested = NULL, retry_at = now() + interval '1 minute', error = %s, error_code = %s
           WHERE id = %s""",
        [message, code, name],
    )


async def awake(db: Query, kinds: list[str]) -> list[SandboxRecord]:
    sql = """SELECT * FROM sandboxes
             WHERE state = 'awake' AND requested IS NULL AND error = '' AND settings->>'kind' = ANY(%s)"""
    return await db.records(SandboxRecord, sql, [kinds])


async def forget_removed(db: Query) -> None:
    """A removed sandbox's row serves only to tell its session what was lost."""
    await db.execute(
        """DELETE FROM sandboxes b WHERE state = 'removed' AND requested IS NULL
           AND NOT EXISTS (SELECT FROM sessions s WHERE s.sandbox = b.session_id)"""
    )
