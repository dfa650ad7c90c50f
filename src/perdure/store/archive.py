"""Sessions that were imported, and the titles and summaries of finished ones."""

import hashlib
from datetime import datetime
from typing import Any

from perdure.schemas.history import PastMessage
from perdure.store import search_index, sessions
from perdure.store.database import Query, Transaction, jsonb

# A chat that has been quiet for a while, and has grown since its last summary.
_NEEDS_SUMMARY = """SELECT s.id, s.owner, s.turn_count
    FROM sessions s LEFT JOIN session_summaries k ON k.session_id = s.id
    WHERE s.kind = 'chat' AND s.turn_count > coalesce(k.turn_count, 0) AND NOT EXISTS (
        SELECT FROM turns t WHERE t.session_id = s.id
        AND coalesce(t.finished_at, now()) >= now() - make_interval(secs => %s))
    LIMIT 1"""


async def session_for(tx: Transaction, owner: str, name: str, title: str, started: datetime | None) -> str:
    """The session that an import calls `name`. It keeps that name as its id if it can."""
    scoped = f"import-{hashlib.sha256(f'{owner} {name}'.encode()).hexdigest()[:16]}"
    plain = name.isascii() and len(name) <= 100 and name.replace("-", "").replace("_", "").isalnum()
    found = {
        row["id"]: row["owner"]
        for row in await tx.all("SELECT id, owner FROM sessions WHERE id = ANY(%s)", [[name, scoped]])
    }
    chosen = name if plain and scoped not in found and found.get(name, owner) == owner else scoped
    if chosen not in found:
        times: dict[str, Any] = {"created_at": started, "updated_at": started} if started else {}
        await sessions.create(tx, owner, id=chosen, source="import", title=sessions.title_from(tx, title), **times)
    return chosen


async def add_messages(tx: Transaction, owner: str, messages: list[PastMessage]) -> int:
    """Store the messages that are new, and return how many those were.

    One with an id is known by it. One without is known by its role and text, and by `nth`: how many such came before.
    """
    rows = [_row(tx, message) for message in messages]
    unnamed = {message.session for message in messages if message.id is None}
    added = await tx.values(
        """INSERT INTO messages (owner, session_id, role, name, content, external_id, tool_calls, tool_call_id,
                                 created_at)
           SELECT %(owner)s, session, role, name, content, id, tool_calls, tool_call_id, coalesce(time, now())
           FROM ROWS FROM (jsonb_to_recordset(%(rows)s) AS (session text, role text, name text, content text, id text,
                    tool_calls jsonb, tool_call_id text, time timestamptz, nth integer)) WITH ORDINALITY given
           LEFT JOIN (SELECT session_id AS session, role, md5(content) AS digest, count(*) AS stored FROM messages
                      WHERE session_id = ANY(%(unnamed)s) AND external_id IS NULL GROUP BY 1, 2, 3)
                  AS known (s, r, digest) ON (known.s, known.r, known.digest) = (session, role, md5(content))
           WHERE id IS NOT NULL OR nth >= coalesce(stored, 0)
           ORDER BY ordinality ON CONFLICT DO NOTHING RETURNING session_id""",
        {"owner": owner, "rows": jsonb(rows), "unnamed": list(unnamed)},
    )
    await tx.execute(
        """UPDATE sessions s SET revision = revision + 1, updated_at = greatest(updated_at,
               (SELECT created_at FROM messages WHERE session_id = s.id ORDER BY id DESC LIMIT 1))
           WHERE id = ANY(%s)""",
        [list(set(added))],
    )
    return len(added)


def _row(db: Query, message: PastMessage) -> dict[str, Any]:
    calls = [{**call, "arguments": db.redact(call["arguments"])} for call in message.tool_calls]
    return message.model_dump(mode="json") | {"content": db.redact(message.content), "tool_calls": calls}


async def any_needs_summary(db: Query, idle_seconds: float) -> bool:
    return await db.any(_NEEDS_SUMMARY, [idle_seconds])


async def claim_for_summary(db: Query, idle_seconds: float) -> str | None:
    """The id of a chat that needs one. Only one worker gets it."""
    session_id: str | None = await db.value(
        f"""INSERT INTO session_summaries AS known {_NEEDS_SUMMARY}
            ON CONFLICT (session_id) DO UPDATE SET turn_count = excluded.turn_count
            WHERE known.turn_count < excluded.turn_count RETURNING session_id""",
        [idle_seconds],
    )
    return session_id


async def set_summary(tx: Transaction, session: sessions.SessionRecord, summary: str) -> None:
    await search_index.index_again(tx, session.owner, session.id)
    await sessions.change(tx, session.id, summary=summary)


async def replace_title(tx: Transaction, session: sessions.SessionRecord, old: str, new: str) -> None:
    """A session that is no longer called `old` keeps its title."""
    await search_index.index_again(tx, session.owner, session.id)
    await tx.execute("UPDATE sessions SET title = %s WHERE id = %s AND title = %s", [new, session.id, old])
