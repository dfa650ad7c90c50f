"""What a model has said of pairs of skills and of facts, and which facts it has yet to see."""

from typing import Literal, NamedTuple

from perdure.store.database import Query, Transaction
from perdure.store.facts import FactRecord

Relation = Literal["same", "contradicting"]

# A run of additions is waited out, but not for long.
_DUE_OWNERS = """SELECT owner FROM facts_to_compare WHERE queued_at <= now() GROUP BY owner
    HAVING max(queued_at) < now() - interval '5 seconds' OR min(queued_at) < now() - interval '1 minute'"""
_MOST_TRIES = 3


class VersionPair(NamedTuple):
    first_id: int
    first_version: int
    second_id: int
    second_version: int


class RelatedFacts(NamedTuple):
    older_id: int
    newer_id: int
    relation: Relation


async def of_skills(db: Query, owner: str) -> dict[VersionPair, bool]:
    rows = await db.all("SELECT * FROM skill_comparisons WHERE owner = %s", [owner])
    return {VersionPair(*(row[name] for name in VersionPair._fields)): row["same"] for row in rows}


async def add_for_skills(db: Query, owner: str, pair: VersionPair, same: bool) -> None:
    await db.insert("skill_comparisons", {"owner": owner, **pair._asdict(), "same": same}, "DO NOTHING")


async def evidence_steps(db: Query, owner: str) -> dict[int, list[str]]:
    """For each skill, the steps that its versions were saved on."""
    sql = """SELECT skill_id, array_agg(DISTINCT cited ->> 'step') AS steps
             FROM skill_versions, jsonb_array_elements(evidence) cited
             WHERE owner = %s AND cited ->> 'step' IS NOT NULL GROUP BY skill_id"""
    return {row["skill_id"]: row["steps"] for row in await db.all(sql, [owner])}


async def queue_fact(tx: Transaction, fact: FactRecord) -> None:
    await tx.insert("facts_to_compare", {"fact_id": fact.id, "owner": fact.owner}, "DO NOTHING")


async def owners_due(db: Query) -> list[str]:
    return await db.values(_DUE_OWNERS)


async def queued_facts(db: Query, owner: str, most: int) -> list[FactRecord]:
    sql = """SELECT f.* FROM facts_to_compare q JOIN facts f ON f.id = q.fact_id
             WHERE q.owner = %s AND queued_at <= now() ORDER BY f.id LIMIT %s"""
    return await db.records(FactRecord, sql, [owner, most])


async def put_off(db: Query, fact_ids: list[int]) -> None:
    """For a minute, then for longer. After that they are left to the curator."""
    await db.execute(
        """UPDATE facts_to_compare SET tries = tries + 1, queued_at = now() + interval '1 minute' * 10 ^ tries
           WHERE fact_id = ANY(%s)""",
        [fact_ids],
    )
    await db.execute("DELETE FROM facts_to_compare WHERE tries >= %s", [_MOST_TRIES])


async def unqueue(db: Query, fact_ids: list[int]) -> None:
    await db.execute("DELETE FROM facts_to_compare WHERE fact_id = ANY(%s)", [fact_ids])


async def uncompared_facts(db: Query, owner: str, most: int) -> list[FactRecord]:
    sql = """SELECT * FROM facts WHERE owner = %s AND state = 'active' AND kind <> 'note' AND NOT compared
             ORDER BY id DESC LIMIT %s"""
    return await db.records(FactRecord, sql, [owner, most])


async def add_for_facts(tx: Transaction, owner: str, compared: list[int], found: list[RelatedFacts]) -> None:
    """A fact may have been forgotten meanwhile."""
    await tx.execute("UPDATE facts SET compared = true WHERE id = ANY(%s)", [compared])
    for related in found:
        await tx.execute(
            """INSERT INTO fact_relations SELECT %s, older.id, newer.id, %s FROM facts older, facts newer
               WHERE older.id = %s AND newer.id = %s ON CONFLICT DO NOTHING""",
            [owner, related.relation, related.older_id, related.newer_id],
        )


async def of_facts(db: Query, owner: str) -> list[RelatedFacts]:
    """Of facts that both still hold, in the order in which the later ones came."""
    return await db.records(
        RelatedFacts,
        """SELECT older_id, newer_id, relation FROM fact_relations r
           JOIN facts older ON older.id = older_id JOIN facts newer ON newer.id = newer_id
           WHERE r.owner = %s AND older.state = 'active' AND newer.state = 'active'
           ORDER BY newer.reinforced_at, newer.id, older.id""",
        [owner],
    )


async def remove_for_facts(tx: Transaction, first_id: int, second_id: int) -> None:
    sql = "DELETE FROM fact_relations WHERE older_id = ANY(%(ids)s) AND newer_id = ANY(%(ids)s)"
    await tx.execute(sql, {"ids": [first_id, second_id]})
