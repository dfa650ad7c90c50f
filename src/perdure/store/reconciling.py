"""What the rows call for: the workflows that should be running, and the turns that should look at their rows."""

from typing import Literal

from perdure.schemas.base import Schema
from perdure.store.database import Query

# Its notification is the id of a removed job, or nothing.
TOPIC = "reconcile"
# Its notification names a turn or a background command, as {"turn": ID} or {"command": ID, "session": ID}.
WAKE_TOPIC = "wake"


class Work(Schema):
    workflow: Literal[
        "conversation", "turn", "fanout", "watch", "curation", "compaction", "sandbox", "halt", "skill_test"
    ]
    subject: str
    session: str
    kind: str


async def request(db: Query) -> None:
    """Have the reconciler look now, and not at its next pass."""
    await db.notify(TOPIC)


async def wake_turn(db: Query, turn_id: str) -> None:
    await db.notify(WAKE_TOPIC, {"turn": turn_id})


async def unfinished(db: Query, host: str, with_waiting: bool) -> list[Work]:
    """A session that waits for a person or for money is left out, unless `with_waiting`.

    A turn comes only if it has a stop, an admission, a decision or an expiry that it has not acted on, or if it is a
    script that has missed a timer, an event or the end of a sub-agent.
    """
    return await db.records(
        Work,
        """SELECT 'conversation' AS workflow, session_id AS subject, session_id AS session, min(kind) AS kind
           FROM turns WHERE finished_at IS NULL AND fanout IS NULL AND admitted_at IS NOT NULL
           GROUP BY session_id HAVING %(with_waiting)s OR NOT bool_or(status = 'waiting')
           UNION ALL
           SELECT 'turn', id, session_id, kind FROM turns t WHERE finished_at IS NULL AND (stopping
               OR parked AND admitted_at < now() - interval '2 seconds'
               OR EXISTS (SELECT FROM approvals a WHERE a.id = t.awaits AND a.state <> 'pending')
               OR EXISTS (SELECT FROM approvals a WHERE a.turn_id = t.id AND NOT a.seen
                          AND (a.state <> 'pending' OR a.expires_at < now() - interval '5 seconds')))
           UNION ALL
           SELECT 'turn', id, session_id, kind FROM turns WHERE finished_at IS NULL AND id IN (
               SELECT script FROM script_calls c WHERE state = 'running' AND (nudged
                   OR due_at < now() - interval '3 seconds'
                   OR function = 'agent' AND NOT EXISTS (SELECT FROM turns a WHERE a.id = c.subject
                       AND (a.finished_at IS NULL OR a.finished_at > now() - interval '3 seconds'))))
           UNION ALL
           SELECT 'fanout', f.id, f.session_id, 'fanout' FROM fanouts f LEFT JOIN turns t ON t.id = f.turn_id
           WHERE f.finished_at IS NULL AND (f.background OR t.finished_at IS NOT NULL)
           UNION ALL
           SELECT 'watch', id, session_id, '' FROM commands WHERE background AND NOT told
           UNION ALL
           (SELECT 'curation', id, '', '' FROM curator_runs WHERE finished_at IS NULL ORDER BY created_at LIMIT 1)
           UNION ALL
           SELECT 'skill_test', id, '', '' FROM skill_tests WHERE finished_at IS NULL AND (run_id IS NULL OR stopping)
           UNION ALL
           SELECT 'compaction', id::text, session_id, '' FROM compactions WHERE finished_at IS NULL
           UNION ALL
           SELECT 'sandbox', id, session_id, '' FROM sandboxes
           WHERE requested IS NOT NULL AND host IN ('', %(host)s)""",
        {"host": host, "with_waiting": with_waiting},
    )


async def stray_commands(db: Query, host: str) -> list[Work]:
    """Ended turns whose commands could not be reached when they ended."""
    return await db.records(
        Work,
        """SELECT DISTINCT 'halt' AS workflow, c.turn_id AS subject, c.session_id AS session, '' AS kind
           FROM commands c JOIN turns t ON t.id = c.turn_id JOIN sessions s ON s.id = c.session_id
           WHERE c.finished_at IS NULL AND NOT c.background AND t.finished_at IS NOT NULL
               AND (s.host = %s OR EXISTS (SELECT FROM sandboxes b
                   WHERE b.session_id = s.sandbox AND b.backend = t.backend AND b.host = ''))""",
        [host],
    )


async def under_way(db: Query) -> list[Work]:
    """The turns that are at work, and the workflows that run them."""
    return await db.records(
        Work,
        """SELECT DISTINCT workflow, subject, session_id AS session, kind FROM turns, LATERAL (VALUES
               ('turn', id),
               (CASE WHEN fanout IS NULL THEN 'conversation' WHEN kind = 'replay' THEN 'skill_test' ELSE 'fanout' END,
                coalesce(fanout, session_id))
           ) AS each (workflow, subject)
           WHERE finished_at IS NULL AND status = 'running'""",
    )
