"""Facts and their evidence."""

import json
from datetime import datetime
from typing import Any

from perdure.core.errors import NotFoundError
from perdure.schemas.base import Schema
from perdure.schemas.memory import Fact, FactEvidence, FactKind, FactState
from perdure.store import forgotten
from perdure.store.database import Query, Transaction

OUTDATED = "[No longer true]"
_MOST_CANDIDATES = 300
_WORDS_THAT_MARK_A_COPY = 3  # a shorter text can stand in a summary by chance
# A fact is visible in its project's directory and below it.
VISIBLE_IN_DIRECTORY = "(f.project = '' OR starts_with(%(directory)s || '/', rtrim(f.project, '/') || '/'))"
_FACTS = """SELECT f.*, (SELECT o.text FROM facts o WHERE o.successor = f.id AND o.state = 'superseded'
                         ORDER BY o.id DESC LIMIT 1) AS supersedes FROM facts f"""


class FactRecord(Schema):
    id: int
    owner: str
    kind: FactKind
    project: str
    text: str
    topic: str
    words: list[str]
    confidence: float
    origin: str
    source: str
    state: FactState
    successor: int | None
    created_at: datetime
    reinforced_at: datetime
    supersedes: str | None = None

    def public(self) -> Fact:
        scope = "project" if self.project else "user"
        return Fact.of(self, scope=scope, project=self.project or None, topic=self.topic or None)


async def add(tx: Transaction, **columns: Any) -> FactRecord:
    return await tx.add(FactRecord, "facts", columns)


async def get(db: Query, owner: str, fact_id: int) -> FactRecord:
    fact = await db.find(FactRecord, f"{_FACTS} WHERE owner = %s AND id = %s", [owner, fact_id])
    if not fact:
        raise NotFoundError(f"No fact {fact_id}. `perdure memory list` shows them.")
    return fact


async def with_mark(db: Query, owner: str, mark: str, project: str) -> list[FactRecord]:
    sql = "SELECT * FROM facts WHERE owner = %s AND mark = %s AND project = %s ORDER BY state <> 'active', id DESC"
    return await db.records(FactRecord, sql, [owner, mark, project])


async def on_topic(db: Query, owner: str, topic: str, project: str) -> list[FactRecord]:
    sql = """SELECT * FROM facts
             WHERE owner = %s AND state = 'active' AND kind = 'user' AND lower(topic) = lower(%s) AND project = %s"""
    return await db.records(FactRecord, sql, [owner, topic, project])


async def containing(db: Query, owner: str, text: str, directory: str) -> list[FactRecord]:
    sql = f"""SELECT * FROM facts f WHERE owner = %(owner)s AND state = 'active' AND {VISIBLE_IN_DIRECTORY}
              AND strpos(lower(text), lower(%(text)s)) > 0 LIMIT 5"""
    return await db.records(FactRecord, sql, {"owner": owner, "text": text, "directory": directory})


async def every(db: Query, owner: str, past: bool = False) -> list[FactRecord]:
    return await db.records(
        FactRecord, f"{_FACTS} WHERE owner = %s AND (%s OR state = 'active') ORDER BY id", [owner, past]
    )


async def about_user(db: Query, owner: str, directory: str) -> list[FactRecord]:
    sql = f"""{_FACTS} WHERE owner = %(owner)s AND state = 'active' AND kind = 'user' AND {VISIBLE_IN_DIRECTORY}
              ORDER BY confidence DESC, reinforced_at DESC, id"""
    return await db.records(FactRecord, sql, {"owner": owner, "directory": directory})


async def sharing_words(db: Query, owner: str, words: list[str], directory: str | None) -> list[FactRecord]:
    """Active facts with any of the words, those with most first. Without a directory, those of every project."""
    return await db.records(
        FactRecord,
        f"""{_FACTS} WHERE owner = %(owner)s AND state = 'active' AND words && %(words)s::text[]
                AND (%(directory)s::text IS NULL OR {VISIBLE_IN_DIRECTORY})
            ORDER BY (SELECT count(*) FROM unnest(words) w WHERE w = ANY(%(words)s::text[])) DESC, id DESC
            LIMIT {_MOST_CANDIDATES}""",
        {"owner": owner, "words": words, "directory": directory},
    )


async def with_ids(db: Query, fact_ids: list[int]) -> list[FactRecord]:
    return await db.records(FactRecord, f"{_FACTS} WHERE id = ANY(%s::bigint[])", [fact_ids])


async def cite(tx: Transaction, fact: FactRecord, source: str, quote: str, session_id: str | None) -> bool:
    """Returns whether the source is new to the fact."""
    values = {"owner": fact.owner, "fact_id": fact.id, "source": source, "quote": quote, "session_id": session_id}
    return bool(await tx.insert("fact_evidence", values, on_conflict="DO NOTHING"))


async def reinforce(tx: Transaction, fact_id: int) -> None:
    sql = "UPDATE facts SET confidence = confidence + (1 - confidence) / 2, reinforced_at = now() WHERE id = %s"
    await tx.execute(sql, [fact_id])


async def evidence(db: Query, fact_id: int) -> list[FactEvidence]:
    sql = "SELECT source, quote, session_id AS session, created_at FROM fact_evidence WHERE fact_id = %s ORDER BY id"
    return await db.records(FactEvidence, sql, [fact_id])


async def forerunners(db: Query, fact_id: int) -> list[FactRecord]:
    """What a fact superseded or absorbed, at any remove."""
    return await db.records(
        FactRecord,
        """WITH RECURSIVE older AS (
               SELECT * FROM facts WHERE successor = %s
               UNION SELECT f.* FROM facts f JOIN older ON f.successor = older.id)
           SELECT * FROM older ORDER BY id DESC""",
        [fact_id],
    )


async def shown_in(db: Query, turn_id: str, fact_ids: list[int]) -> list[FactRecord]:
    """Those of the facts that the turn's note gave with their ids."""
    return await db.records(
        FactRecord,
        """SELECT * FROM facts f WHERE id = ANY(%s::numeric[]) AND EXISTS (
               SELECT FROM messages m WHERE m.turn_id = %s AND m.owner = f.owner
                   AND strpos(m.note, '- ' || f.text || ' [id ' || f.id || ']') > 0)""",
        [fact_ids, turn_id],
    )


async def tell_open_sessions(tx: Transaction, fact_id: int) -> None:
    """Once a fact no longer holds, prompts that have it are written anew, and notes that gave it say so.

    It holds again after an undo, so the mark comes off then. A fact's line goes on with a bracket.
    """
    fact = await tx.record(FactRecord, "SELECT * FROM facts WHERE id = %s", [fact_id])
    for bracket in "([":
        line = f"\n- {fact.text} {bracket}"
        marked = f"\n{OUTDATED} - {fact.text} {bracket}"
        swap = {"old": line, "new": marked}
        if fact.state == "active":
            swap = {"old": marked, "new": line}
        await tx.execute(
            """WITH noted AS (
                   UPDATE messages SET note = replace(note, %(old)s, %(new)s)
                   WHERE owner = %(owner)s AND note <> '' AND strpos(note, %(old)s) > 0 RETURNING session_id)
               UPDATE sessions SET revision = revision + 1 WHERE id IN (SELECT session_id FROM noted)""",
            swap | {"owner": fact.owner},
        )
    if fact.state != "active":
        sql = "UPDATE sessions SET prompt_key = '' WHERE owner = %s AND strpos(system_prompt, %s) > 0"
        await tx.execute(sql, [fact.owner, f"- {fact.text}"])


async def erase(tx: Transaction, fact: FactRecord) -> None:
    """Delete a fact, and every copy that Perdure made of it. What people said in their sessions stays."""
    given = {
        "owner": fact.owner,
        "text": fact.text,
        "quoted": json.dumps(fact.text, ensure_ascii=False)[1:-1],
        "line": f"- {fact.text}",
        "earlier": f"(earlier: {fact.text})",
        "gone": forgotten.PLACEHOLDER,
        "edit": json.dumps([{"table": "facts", "id": fact.id}]),
        "id": fact.id,
    }
    await tx.execute(
        """DELETE FROM sessions s WHERE owner = %(owner)s AND kind = 'review'
           AND EXISTS (SELECT FROM turns t WHERE t.session_id = s.id AND t.finished_at IS NOT NULL
               AND (strpos(t.text || coalesce(t.reply, ''), %(text)s) > 0
                   OR strpos(t.profile::text, %(quoted)s) > 0))
           AND NOT EXISTS (SELECT FROM turns t WHERE t.session_id = s.id AND t.finished_at IS NULL)""",
        given,
    )
    calls = await tx.values(
        """SELECT id FROM tool_calls WHERE owner = %(owner)s AND name = 'memory' AND ok IS NOT NULL
               AND (strpos(arguments::text, %(quoted)s) > 0 OR strpos(output, %(text)s) > 0)""",
        given,
    )
    await forgotten.blank_calls(tx, calls)
    await tx.execute(
        """WITH noted AS (
               UPDATE messages SET note = replace(replace(note, %(line)s, %(gone)s), %(earlier)s, '')
               WHERE owner = %(owner)s AND (strpos(note, %(line)s) > 0 OR strpos(note, %(earlier)s) > 0)
               RETURNING session_id)
           UPDATE sessions SET revision = revision + 1, prompt_key = '',
               system_prompt = replace(replace(system_prompt, %(line)s, %(gone)s), %(earlier)s, '')
           WHERE owner = %(owner)s AND (id IN (SELECT session_id FROM noted)
               OR strpos(system_prompt, %(line)s) > 0 OR strpos(system_prompt, %(earlier)s) > 0)""",
        given,
    )
    if len(fact.text.split()) >= _WORDS_THAT_MARK_A_COPY:
        await tx.execute(
            """UPDATE sessions SET digest = replace(digest, %(text)s, %(gone)s), revision = revision + 1
               WHERE owner = %(owner)s AND strpos(digest, %(text)s) > 0""",
            given,
        )
    await tx.execute(
        """DELETE FROM past_prompts p USING sessions s WHERE s.id = p.session_id AND s.owner = %(owner)s
               AND strpos(p.system_prompt || p.digest, %(text)s) > 0""",
        given,
    )
    await tx.execute(
        """DELETE FROM keyed_requests WHERE owner = %(owner)s
               AND position(convert_to(':"' || %(quoted)s || '"', 'UTF8') IN answer) > 0""",
        given,
    )
    await tx.execute(
        """WITH made AS (SELECT id FROM changes WHERE owner = %(owner)s AND edits @> %(edit)s::jsonb),
           unsent AS (UPDATE gateway_outbox SET text = '', state = 'sent'
                      WHERE owner = %(owner)s AND starts_with(key, 'learned:')
                          AND string_to_array(split_part(key, ':', 2), ',') && ARRAY(SELECT id::text FROM made))
           UPDATE events e SET data = jsonb_build_object('text', %(gone)s::text)
           WHERE owner = %(owner)s AND kind = 'notice'
               AND EXISTS (SELECT FROM made WHERE e.data -> 'changes' @> to_jsonb(made.id))""",
        given,
    )
    await tx.execute("DELETE FROM changes WHERE owner = %(owner)s AND edits @> %(edit)s::jsonb", given)
    await tx.execute("UPDATE curator_runs SET plan = '[]' WHERE owner = %(owner)s AND plan <> '[]'", given)
    await tx.execute("DELETE FROM facts WHERE id = %(id)s", given)
