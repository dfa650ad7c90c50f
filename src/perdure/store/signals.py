"""Events that scripts wait for. One that comes before the wait is kept."""

from collections.abc import Sequence

from perdure.schemas.base import Schema
from perdure.store.database import Query, Transaction

KEPT_DAYS = 90


class Nudged(Schema):
    turn: str
    workflow: str


class Backlog(Schema):
    events: int
    characters: int


async def lock(tx: Transaction, owner: str) -> None:
    """An event is added either before a script looks for it, or after its wait is there to be nudged."""
    await tx.execute("SELECT pg_advisory_xact_lock(160, hashtext(%s))", [owner])


async def add(
    tx: Transaction, owner: str, key: str, name: str, value: str, workflow: str | None, taken_by: Sequence[str]
) -> bool:
    """Returns False if the key is known."""
    row = {"owner": owner, "key": key, "name": name, "value": value, "workflow": workflow, "taken_by": [*taken_by]}
    return bool(await tx.insert("signals", row, on_conflict="DO NOTHING", back="id"))


async def nudge(tx: Transaction, owner: str, name: str, workflow: str | None) -> list[Nudged]:
    return await tx.records(
        Nudged,
        """WITH nudged AS (
               UPDATE script_calls c SET nudged = true FROM scripts s
               WHERE c.state = 'running' AND c.function = 'wait_for' AND c.subject = %s AND s.id = c.script
                   AND s.owner = %s AND s.workflow = coalesce(%s, s.workflow) RETURNING s.id AS turn, s.workflow)
           SELECT DISTINCT * FROM nudged ORDER BY workflow""",
        [name, owner, workflow],
    )


async def subscribe(tx: Transaction, workflow: str, name: str) -> None:
    await tx.insert("signal_subscriptions", {"workflow": workflow, "name": name}, on_conflict="DO NOTHING")


async def rename_waits(tx: Transaction, owner: str, old: str, new: str) -> None:
    """Have the scripts that wait for one event wait for another. One whose event has come already takes that."""
    await lock(tx, owner)
    await tx.execute(
        """WITH renamed AS (
               UPDATE script_calls c SET subject = %(new)s FROM scripts s
               WHERE c.state = 'running' AND c.function = 'wait_for' AND c.subject = %(old)s AND NOT c.nudged
                   AND s.id = c.script AND s.owner = %(owner)s RETURNING s.workflow)
           INSERT INTO signal_subscriptions (workflow, name) SELECT workflow, %(new)s FROM renamed
           ON CONFLICT DO NOTHING""",
        {"owner": owner, "old": old, "new": new},
    )


async def is_heard(db: Query, owner: str, name: str) -> bool:
    """Whether a job, or a workflow that has not ended, listens for it."""
    return await db.any(
        """SELECT 1 FROM jobs WHERE owner = %(owner)s AND event = %(name)s AND NOT paused
           UNION ALL SELECT 1 FROM signal_subscriptions s JOIN turns t ON t.session_id = s.workflow
           WHERE s.name = %(name)s AND t.owner = %(owner)s AND t.finished_at IS NULL LIMIT 1""",
        {"owner": owner, "name": name},
    )


async def take(tx: Transaction, owner: str, workflow: str, name: str) -> str | None:
    """The value of the oldest event that is due to a workflow which has subscribed."""
    value: str | None = await tx.value(
        """UPDATE signals SET taken_by = taken_by || %(workflow)s::text WHERE id = (
               SELECT e.id FROM signals e JOIN signal_subscriptions s ON s.workflow = %(workflow)s AND s.name = e.name
               WHERE e.owner = %(owner)s AND e.name = %(name)s AND coalesce(e.workflow, s.workflow) = s.workflow
                   AND s.workflow <> ALL(e.taken_by) AND (e.taken_by = '{}' OR e.created_at > s.since)
               ORDER BY e.id LIMIT 1)
           RETURNING value""",
        {"owner": owner, "workflow": workflow, "name": name},
    )
    return value


async def backlog(db: Query, owner: str, name: str) -> Backlog:
    """The events of a name that nothing has taken."""
    sql = """SELECT count(*) AS events, coalesce(sum(octet_length(value)), 0) AS characters FROM signals
             WHERE owner = %s AND name = %s AND taken_by = '{}'"""
    return await db.record(Backlog, sql, [owner, name])


async def prune(db: Query) -> None:
    """An event stays for as long as a workflow that has subscribed may still take it."""
    await db.execute(
        """DELETE FROM signals e WHERE created_at < now() - make_interval(days => %s) AND NOT EXISTS (
               SELECT FROM signal_subscriptions s JOIN turns t ON t.session_id = s.workflow
               WHERE s.name = e.name AND t.owner = e.owner AND t.finished_at IS NULL
                   AND s.workflow <> ALL(e.taken_by))""",
        [KEPT_DAYS],
    )
