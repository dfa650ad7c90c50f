"""Skills, their versions, files, uses and hubs."""

import hashlib
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from perdure.schemas.skills import Hub, Judge, SkillEvidence
from perdure.store.database import Query, Transaction, jsonb
from perdure.store.skill_records import MissedRequest, SkillHead, SkillPhrases, SkillRecord, UseRecord, VersionRecord

_JUDGES = ["exit_code", "correction", "checker"]  # a later one overrules an earlier one
_COUNTS = """LATERAL (SELECT count(*) AS uses, count(ok) AS judged, count(*) FILTER (WHERE ok) AS successes
                      FROM skill_uses u WHERE u.skill_id = v.skill_id AND u.version = v.version) counts"""
_CURRENT = f"""SELECT s.*, v.previous, v.description, v.front, v.files, v.digest, v.author, counts.*,
                   {{body}}
               FROM skills s JOIN skill_versions v ON v.skill_id = s.id AND v.version = s.version, {_COUNTS}"""
_HEADS = _CURRENT.format(body="'' AS body")
_WHOLE = _CURRENT.format(body="v.body")
# Of skills with one name, the one whose place comes first wins.
_AT = "s.owner = %(owner)s AND s.place = ANY(%(places)s::text[])"
_ORDER = "ORDER BY s.name, s.state = 'inactive', array_position(%(places)s::text[], s.place)"


async def every(db: Query, owner: str, places: Sequence[str], bodies: bool = False) -> list[SkillRecord]:
    sql = f"{_WHOLE if bodies else _HEADS} WHERE {_AT} {_ORDER}"
    found = await db.records(SkillRecord, sql, {"owner": owner, "places": [*places]})
    winners = {skill.name: skill for skill in reversed(found)}
    return [winners[name] for name in sorted(winners)]


async def named(db: Query, owner: str, name: str, places: Sequence[str]) -> SkillRecord | None:
    given = {"owner": owner, "places": [*places], "name": name}
    return await db.find(SkillRecord, f"{_WHOLE} WHERE {_AT} AND s.name = %(name)s {_ORDER} LIMIT 1", given)


async def get(db: Query, skill_id: int) -> SkillRecord:
    return await db.record(SkillRecord, f"{_WHOLE} WHERE s.id = %s", [skill_id])


async def names_of(db: Query, skill_ids: list[int]) -> list[str]:
    sql = "SELECT name FROM unnest(%s::bigint[]) WITH ORDINALITY given (id, n) JOIN skills USING (id) ORDER BY n"
    return await db.values(sql, [skill_ids])


async def sharing_words(db: Query, owner: str, words: list[str], places: Sequence[str]) -> list[SkillPhrases]:
    return await db.records(
        SkillPhrases,
        f"""SELECT s.id, v.phrases FROM skills s
            JOIN skill_versions v ON v.skill_id = s.id AND v.version = s.version
            WHERE {_AT} AND s.state IN ('active', 'stale') AND v.words && %(words)s::text[] {_ORDER}""",
        {"owner": owner, "places": [*places], "words": words},
    )


async def with_a_word(db: Query, skill_ids: list[int], words: list[str], beginnings: list[str]) -> list[int]:
    """Those of the skills that have one of `words`, or a word with one of `beginnings`."""
    return await db.values(
        """SELECT s.id FROM skills s JOIN skill_versions v ON v.skill_id = s.id AND v.version = s.version
           WHERE s.id = ANY(%s::bigint[])
               AND (v.words && %s::text[] OR EXISTS (SELECT FROM unnest(v.words) word WHERE word ^@ ANY(%s::text[])))
           ORDER BY s.id""",
        [skill_ids, words, beginnings],
    )


async def add(tx: Transaction, **columns: Any) -> SkillHead:
    return await tx.add(SkillHead, "skills", columns)


async def change(db: Query, skill_id: int, **columns: Any) -> None:
    await db.update("skills", skill_id, columns)


async def touch(db: Query, skill_id: int) -> None:
    await db.execute("UPDATE skills SET touched_at = now() WHERE id = %s", [skill_id])


async def add_version(
    tx: Transaction,
    skill: SkillHead,
    files: Mapping[str, bytes],
    phrases: list[list[str]],
    evidence: Sequence[SkillEvidence],
    **columns: Any,
) -> int:
    hashes = {path: hashlib.sha256(content).hexdigest() for path, content in files.items()}
    for path, content in files.items():
        await tx.insert(
            "skill_files", {"owner": skill.owner, "hash": hashes[path], "content": content}, "DO NOTHING", "1"
        )
    sql = "SELECT coalesce(max(version), 0) + 1 FROM skill_versions WHERE skill_id = %s"
    version: int = await tx.value(sql, [skill.id])
    columns |= {
        "owner": skill.owner,
        "skill_id": skill.id,
        "version": version,
        "files": hashes,
        "phrases": jsonb(phrases),
        "words": sorted({word for phrase in phrases for word in phrase}),
        "evidence": jsonb([each.model_dump() for each in evidence]),
    }
    await tx.insert("skill_versions", columns)
    return version


async def versions(db: Query, skill_id: int) -> list[VersionRecord]:
    sql = f"SELECT * FROM skill_versions v, {_COUNTS} WHERE skill_id = %s ORDER BY version"
    return await db.records(VersionRecord, sql, [skill_id])


async def files(db: Query, owner: str, hashes: Mapping[str, str]) -> dict[str, bytes]:
    sql = "SELECT hash, content FROM skill_files WHERE owner = %s AND hash = ANY(%s::text[])"
    found = {row["hash"]: row["content"] for row in await db.all(sql, [owner, [*hashes.values()]])}
    return {path: found[each] for path, each in hashes.items()}


async def record_use(db: Query, skill: SkillHead, turn_id: str, how: str) -> None:
    await db.execute(
        """WITH used AS (UPDATE skills SET touched_at = now(),
                             state = CASE state WHEN 'stale' THEN 'active' ELSE state END WHERE id = %(id)s)
           INSERT INTO skill_uses (owner, skill_id, version, turn_id, how)
           VALUES (%(owner)s, %(id)s, %(version)s, %(turn)s, %(how)s) ON CONFLICT DO NOTHING""",
        {"id": skill.id, "owner": skill.owner, "version": skill.version, "turn": turn_id, "how": how},
    )


async def uses_in(db: Query, turn_id: str) -> list[UseRecord]:
    return await db.records(
        UseRecord,
        """SELECT u.id, u.skill_id, s.name, u.version, u.how, u.ok, u.judge, v.body FROM skill_uses u
           JOIN skills s ON s.id = u.skill_id JOIN skill_versions v ON v.skill_id = s.id AND v.version = u.version
           WHERE u.turn_id = %s ORDER BY u.id""",
        [turn_id],
    )


async def judge(tx: Transaction, use_id: int, ok: bool, by: Judge) -> None:
    sql = "UPDATE skill_uses SET ok = %s, judge = %s WHERE id = %s AND (judge IS NULL OR judge = ANY(%s::text[]))"
    await tx.execute(sql, [ok, by, use_id, _JUDGES[: _JUDGES.index(by) + 1]])


async def withdraw_success(tx: Transaction, use_id: int) -> None:
    sql = "UPDATE skill_uses SET ok = NULL, judge = NULL WHERE id = %s AND ok AND judge = 'exit_code'"
    await tx.execute(sql, [use_id])


async def missed_requests(db: Query, owner: str) -> list[MissedRequest]:
    """Requests for which the model had to look a skill up by itself, and then succeeded with it."""
    return await db.records(
        MissedRequest,
        """SELECT u.skill_id, t.text FROM skill_uses u JOIN turns t ON t.id = u.turn_id
           WHERE u.owner = %s AND u.how = 'viewed' AND u.ok AND t.kind = 'chat' AND t.source <> 'background'
               AND length(t.text) <= 200 ORDER BY u.id DESC LIMIT 500""",
        [owner],
    )


async def agent_was_writing(db: Query, moments: Sequence[datetime]) -> bool:
    """Whether anybody's agent ran something that can write files at one of these moments.

    A call that waits for approval is not running.
    """
    return await db.any(
        """SELECT 1 AS found FROM (
               SELECT created_at, coalesce(finished_at, (SELECT min(created_at) FROM approvals
                                                         WHERE call_id = c.id AND state = 'pending')) AS finished_at
               FROM tool_calls c
               WHERE name NOT IN ('read_file', 'search_files', 'clarify', 'delegate_task', 'ask', 'workflow')
               UNION ALL SELECT created_at, finished_at FROM commands WHERE background) work
           WHERE EXISTS (SELECT FROM unnest(%s::timestamptz[]) moment
                         WHERE moment BETWEEN created_at AND coalesce(finished_at, now())) LIMIT 1""",
        [[*moments]],
    )


async def hubs(db: Query, owner: str) -> list[Hub]:
    return await db.records(Hub, "SELECT name, url FROM skill_hubs WHERE owner = %s ORDER BY name", [owner])


async def set_hub(db: Query, owner: str, name: str, url: str) -> None:
    values = {"owner": owner, "name": name, "url": url}
    await db.insert("skill_hubs", values, on_conflict="(owner, name) DO UPDATE SET url = excluded.url")


async def remove_hub(db: Query, owner: str, name: str) -> bool:
    return await db.any("DELETE FROM skill_hubs WHERE owner = %s AND name = %s RETURNING name", [owner, name])


async def read_from(db: Query, owner: str, place: str) -> list[SkillHead]:
    sql = "SELECT * FROM skills WHERE owner = %s AND place = %s AND stamp <> ''"
    return await db.records(SkillHead, sql, [owner, place])
