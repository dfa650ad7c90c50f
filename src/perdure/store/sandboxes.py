"""Sandboxes: which exist, who uses them, and when they are due to be stopped or removed."""

from typing import Any

from perdure.core.errors import NotFoundError, UsageError
from perdure.store.database import Query, Row

HOLD_SECONDS = 15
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
_DUE = f"""b.state <> 'removed' AND b.held_until < now() AND b.retry_at < now() AND b.used_at < {_IDLE}
    AND ((b.state <> 'stopped' AND b.settings->>'kind' <> 'local') OR {_ABANDONED}) AND NOT {_BUSY}
    AND NOT EXISTS (SELECT FROM {_TURNS} JOIN commands c ON c.turn_id = t.id
                    WHERE {_ITS} AND c.finished_at > {_IDLE})"""
_HOLD = f"held_until = now() + interval '{HOLD_SECONDS} seconds'"


async def use(db: Query, values: dict[str, Any]) -> Row:
    """`held` in the answer means that it is being stopped or removed; ask again."""
    return await db.one(
        """INSERT INTO sandboxes AS b (id, owner, session_id, backend, settings, directory, host)
           VALUES (%(id)s, %(owner)s, %(session_id)s, %(backend)s, %(settings)s, %(directory)s, %(host)s)
           ON CONFLICT (id) DO UPDATE SET used_at = now(), settings = excluded.settings, error = '',
               was = CASE b.state WHEN 'starting' THEN b.was ELSE b.state END,
               state = CASE b.state WHEN 'awake' THEN 'awake' ELSE 'starting' END
           RETURNING *, held_until > now() AS held""",
        values,
    )


async def started(db: Query, name: str, instance: str, disk: str, saved: str, loss: str) -> Row:
    if loss:
        sql = "UPDATE sandboxes SET loss = %s, lost_at = now(), told = '{}' WHERE id = %s AND instance <> %s"
        await db.all(sql, [loss, name, instance])
    sql = "UPDATE sandboxes SET state = 'awake', instance = %s, disk = %s, saved = %s WHERE id = %s RETURNING *"
    return await db.one(sql, [instance, disk, saved, name])


async def mark_told(db: Query, name: str, session_id: str) -> None:
    await db.all("UPDATE sandboxes SET told = array_append(told, %s) WHERE id = %s", [session_id, name])


async def change(db: Query, name: str, **columns: Any) -> None:
    await db.update("sandboxes", name, columns)


async def find(db: Query, name: str) -> Row | None:
    return await db.first("SELECT * FROM sandboxes WHERE id = %s", [name])


async def of_owner(db: Query, owner: str, reference: str | None = None) -> list[Row]:
    """The latest first. `reference` keeps those with that id, or of that session."""
    return await db.all(
        f"""SELECT *, {_BUSY} AS busy FROM sandboxes b WHERE owner = %(owner)s AND state <> 'removed'
                AND (%(it)s::text IS NULL OR id = %(it)s OR session_id = %(it)s
                     OR session_id = (SELECT sandbox FROM sessions WHERE id = %(it)s))
            ORDER BY used_at DESC LIMIT 10000""",
        {"owner": owner, "it": reference},
    )


async def get(db: Query, owner: str, reference: str) -> Row:
    rows = await of_owner(db, owner, reference)
    if not rows:
        raise NotFoundError(f"No sandbox {reference!r}. `perdure sandboxes list` shows them.")
    if len(rows) > 1:
        raise UsageError(f"That session has several sandboxes. Name one: {', '.join(row['id'] for row in rows)}.")
    return rows[0]


async def due(db: Query, host: str, most: int) -> list[Row]:
    """Hold, and return, sandboxes that are idle or `abandoned`."""
    return await db.all(
        f"""UPDATE sandboxes b SET {_HOLD} WHERE id IN (
                SELECT id FROM sandboxes b WHERE host IN ('', %s) AND {_DUE} LIMIT %s FOR UPDATE SKIP LOCKED)
            RETURNING *, {_ABANDONED} AS abandoned""",
        [host, most],
    )


async def hold(db: Query, name: str, force: bool) -> Row | None:
    sql = f"UPDATE sandboxes b SET {_HOLD} WHERE id = %s AND held_until < now() AND (%s OR NOT {_BUSY}) RETURNING *"
    return await db.first(sql, [name, force])


async def renew(db: Query, name: str) -> None:
    await db.all(f"UPDATE sandboxes SET {_HOLD} WHERE id = %s AND held_until > now()", [name])


async def release(db: Query, name: str, state: str) -> None:
    await db.all("UPDATE sandboxes SET state = %s, held_until = 'epoch', error = '' WHERE id = %s", [state, name])


async def fail(db: Query, name: str, error: str) -> None:
    sql = "UPDATE sandboxes SET held_until = 'epoch', retry_at = now() + interval '1 minute', error = %s WHERE id = %s"
    await db.all(sql, [error, name])


async def running_commands(db: Query, name: str) -> list[Row]:
    sql = f"""SELECT c.* FROM sandboxes b, {_TURNS} JOIN commands c ON c.turn_id = t.id
              WHERE b.id = %s AND {_ITS} AND c.finished_at IS NULL"""
    return await db.all(sql, [name])


async def awake(db: Query, kinds: list[str]) -> list[Row]:
    sql = """SELECT * FROM sandboxes
             WHERE state = 'awake' AND held_until < now() AND error = '' AND settings->>'kind' = ANY(%s)"""
    return await db.all(sql, [kinds])


async def forget_removed(db: Query) -> None:
    """A removed sandbox's row serves only to tell its session what was lost."""
    await db.all(
        """DELETE FROM sandboxes b WHERE state = 'removed' AND held_until < now()
           AND NOT EXISTS (SELECT FROM sessions s WHERE s.sandbox = b.session_id)"""
    )
