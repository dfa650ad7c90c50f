"""The vectors of facts, skills and messages: those that wait, and the nearest of those that are made."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from perdure.store.database import Database, Query
from perdure.store.facts import VISIBLE_IN_DIRECTORY
from perdure.store.search_index import EVERY, Filters, frequencies

Kind = Literal["fact", "skill", "message"]
KINDS: tuple[Kind, ...] = ("fact", "skill", "message")
SCANNED_MESSAGES = 200_000  # the newest
CANDIDATES = 100
_UNUSED_DAYS = 7
_IS_UNSETTLED = "(NOT i.settled AND i.created_at < now() - interval '1 minute')"
_WAITING = "v.index_id = %(index)s AND v.kind = %(kind)s AND v.signs IS NULL"
_MADE = """v.index_id = %(index)s AND v.signs IS NOT NULL
           AND (%(is_english)s::boolean IS NULL OR v.is_english = %(is_english)s)"""
# An endpoint can change its size under one name. Such vectors compare with nothing.
_DISTANCE = """CASE WHEN length(v.signs) = length(%(signs)s::varbit)
                    THEN bit_count(v.signs # %(signs)s::varbit) END"""


@dataclass(frozen=True)
class Index:
    id: int
    owner: str
    model: str


@dataclass(frozen=True)
class Waiting:
    id: int
    text: str


@dataclass(frozen=True)
class Made:
    id: int
    is_english: bool
    signs: str
    vector: bytes


@dataclass(frozen=True)
class Probe:
    """What to look for, and where."""

    index: int
    signs: str
    is_english: bool | None  # which texts to look among; None for all


@dataclass(frozen=True)
class Candidate:
    subject: int  # the id of the fact, skill or message
    vector: bytes


@dataclass(frozen=True)
class Shortlist:
    """The nearest of the messages up to the id `through`."""

    messages: list[int]
    through: int


@dataclass(frozen=True)
class SignPage:
    """Several messages' ids, of eight bytes each, and their signs, filled up to whole bytes."""

    messages: bytes
    signs: bytes

    def ids(self) -> list[int]:
        return [message for (message,) in struct.iter_unpack(">q", self.messages)]


async def indexes_of(db: Query, owner: str) -> list[Index]:
    return await db.records(Index, "SELECT id, owner, model FROM vector_indexes WHERE owner = %s", [owner])


async def add_index(db: Database, owner: str, model: str) -> Index:
    """All that the owner has then waits in it."""
    async with db.transaction() as tx:
        index = await tx.record(
            Index,
            """INSERT INTO vector_indexes (owner, model) VALUES (%s, %s)
               ON CONFLICT (owner, model) DO UPDATE SET used_at = now() RETURNING id, owner, model""",
            [owner, model],
        )
        await _fill(tx, index)
    return index


async def _fill(db: Query, index: Index) -> None:
    own = "WHERE owner = %(owner)s"
    for columns, rows in {
        "fact_id": f"'fact', id FROM facts {own} FOR KEY SHARE SKIP LOCKED",
        "skill_id, version, phrase": f"""'skill', skill_id, version, phrases_to_embed(phrases)
            FROM (SELECT skill_id, version, phrases FROM skill_versions {own} FOR KEY SHARE SKIP LOCKED) v""",
        "message_id": f"""'message', message_id FROM search_documents {own} AND role IN ('user', 'assistant')
            ORDER BY message_id FOR KEY SHARE SKIP LOCKED""",
    }.items():
        sql = f"INSERT INTO vectors (index_id, kind, {columns}) SELECT %(id)s, {rows} ON CONFLICT DO NOTHING"
        await db.execute(sql, vars(index))


async def settle(db: Query, index: Index) -> None:
    """Take in what was being written while the index was made."""
    if await db.any(f"SELECT 1 FROM vector_indexes i WHERE id = %s AND {_IS_UNSETTLED}", [index.id]):
        await _fill(db, index)
        await db.update("vector_indexes", index.id, {"settled": True})


async def indexes_behind(db: Query, models: Sequence[str]) -> list[Index]:
    return await db.records(
        Index,
        f"""SELECT id, owner, model FROM vector_indexes i WHERE model = ANY(%s::text[])
            AND ({_IS_UNSETTLED} OR EXISTS (SELECT FROM vectors v WHERE v.index_id = i.id AND v.signs IS NULL))""",
        [[*models]],
    )


async def remove_unused(db: Query, models_in_use: Sequence[str]) -> None:
    """A former model's vectors stay for a while, so that going back to it costs nothing."""
    await db.execute("UPDATE vector_indexes SET used_at = now() WHERE model = ANY(%s::text[])", [[*models_in_use]])
    await db.execute("DELETE FROM vector_indexes WHERE used_at < now() - make_interval(days => %s)", [_UNUSED_DAYS])


async def is_empty(db: Query, index: Index, kind: Kind) -> bool:
    own = "SELECT 1 FROM vectors WHERE index_id = %(index)s AND kind = %(kind)s"
    sql = f"({own} AND signs IS NOT NULL LIMIT 1) UNION ALL ({own} AND signs IS NULL LIMIT 1)"
    return not await db.any(sql, {"index": index.id, "kind": kind})


async def count_waiting(db: Query, index: Index, kind: Kind, most: int | None = None) -> int:
    sql = f"SELECT count(*) FROM (SELECT FROM vectors v WHERE {_WAITING} LIMIT %(most)s) waiting"
    count: int = await db.value(sql, {"index": index.id, "kind": kind, "most": most})
    return count


async def waiting(db: Query, index: Index, kind: Kind, most: int, characters: int) -> list[Waiting]:
    """The newest first."""
    text = {
        "fact": "SELECT text FROM facts WHERE id = v.fact_id",
        "skill": r"""SELECT coalesce(triggers[cardinality(triggers) + 1 - v.phrase],
                                     replace(s.name, '-', ' ') || ': ' || description)
                    FROM skill_versions sv JOIN skills s ON s.id = sv.skill_id,
                        regexp_split_to_array(rtrim(front #>> '{metadata,triggers}', E' \n'), '\s*\n\s*') triggers
                    WHERE sv.skill_id = v.skill_id AND sv.version = v.version""",
        "message": "SELECT concat(name || ': ', left(content, %(characters)s)) FROM messages WHERE id = v.message_id",
    }[kind]
    return await db.records(
        Waiting,
        f"""SELECT v.id, left(({text}), %(characters)s) AS text FROM vectors v WHERE {_WAITING}
            ORDER BY v.id DESC LIMIT %(most)s""",
        {"index": index.id, "kind": kind, "most": most, "characters": characters},
    )


async def put(db: Query, made: Sequence[Made]) -> None:
    """A row whose subject has gone meanwhile stays gone. One that another holds is left to it."""
    await db.execute(
        """UPDATE vectors v SET is_english = made.is_english, signs = made.signs::varbit, vector = made.vector
           FROM unnest(%(id)b::bigint[], %(is_english)b::boolean[], %(signs)b::text[], %(vector)b::bytea[])
                AS made (id, is_english, signs, vector)
           WHERE v.id = made.id
               AND v.id = ANY(ARRAY(SELECT id FROM vectors WHERE id = ANY(%(id)b::bigint[]) FOR UPDATE SKIP LOCKED))""",
        {column: [getattr(each, column) for each in made] for column in ("id", "is_english", "signs", "vector")},
    )


async def facts_near(db: Query, probe: Probe, directory: str | None) -> list[Candidate]:
    """Among the active ones. Without a directory, among those of every project."""
    return await db.records(
        Candidate,
        f"""SELECT f.id AS subject, v.vector FROM vectors v JOIN facts f ON f.id = v.fact_id
            WHERE {_MADE} AND v.kind = 'fact' AND f.state = 'active'
                AND (%(directory)s::text IS NULL OR {VISIBLE_IN_DIRECTORY})
            ORDER BY {_DISTANCE} LIMIT {CANDIDATES}""",
        vars(probe) | {"directory": directory},
    )


async def skills_near(db: Query, probe: Probe, places: Sequence[str]) -> list[Candidate]:
    return await db.records(
        Candidate,
        f"""SELECT s.id AS subject, v.vector FROM vectors v JOIN skills s ON s.id = v.skill_id AND s.version = v.version
            WHERE {_MADE} AND v.kind = 'skill' AND s.state IN ('active', 'stale') AND s.place = ANY(%(places)s::text[])
            ORDER BY {_DISTANCE} LIMIT {CANDIDATES}""",
        vars(probe) | {"places": [*places]},
    )


async def messages_near(
    db: Query, probe: Probe, owner: str, filters: Filters, shortlist: Shortlist | None = None
) -> list[Candidate]:
    """With a `shortlist`, only the messages that came after it are scanned."""
    shortlist = shortlist or Shortlist([], await _last_unscanned(db, probe, owner, filters))
    return await db.records(
        Candidate,
        f"""SELECT message_id AS subject, vector FROM vectors v
            WHERE {_MADE} AND message_id = ANY(%(messages)b::bigint[] || ARRAY(
                SELECT v.message_id FROM vectors v
                WHERE {_MADE} AND v.kind = 'message' AND v.message_id > %(through)s AND {_passes(filters)}
                ORDER BY {_DISTANCE} LIMIT {CANDIDATES}))
            ORDER BY {_DISTANCE} LIMIT {CANDIDATES}""",
        vars(probe) | vars(filters) | vars(shortlist) | {"owner": owner},
    )


async def last_before_a_gap(db: Query, index_id: int, owner: str) -> int:
    """The id up to which every message of the owner has its vector, or 0."""
    through = await db.value(
        """SELECT least(
               (SELECT min(message_id) - 1 FROM search_backlog WHERE owner = %(owner)s),
               (SELECT min(message_id) - 1 FROM vectors WHERE index_id = %(id)s AND kind = 'message' AND signs IS NULL),
               (SELECT max(message_id) FROM vectors WHERE index_id = %(id)s AND kind = 'message' AND signs IS NOT NULL))
           FROM vector_indexes WHERE id = %(id)s AND settled""",
        {"id": index_id, "owner": owner},
    )
    return int(through or 0)


async def signs_up_to(db: Query, probe: Probe, through: int, most: int) -> SignPage:
    """Of the newest messages up to that id. One row for all is read many times faster than a row for each."""
    return await db.record(
        SignPage,
        f"""SELECT coalesce(string_agg(int8send(message_id), ''), '') AS messages,
                   coalesce(string_agg(substr(varbit_send(signs), 5), ''), '') AS signs
            FROM (SELECT v.message_id, v.signs FROM vectors v
                  WHERE {_MADE} AND v.kind = 'message' AND v.message_id <= %(through)s
                      AND length(v.signs) = length(%(signs)s::varbit)
                  ORDER BY v.message_id DESC LIMIT %(most)s) page""",
        vars(probe) | {"through": through, "most": most},
    )


async def _last_unscanned(db: Query, probe: Probe, owner: str, filters: Filters) -> int:
    """A message's id, or 0. A LIMIT on the scan itself would keep Postgres from sharing it among processes."""
    if (await frequencies(db, owner, [EVERY])).get(EVERY, 0) <= SCANNED_MESSAGES:
        return 0
    ids = await db.values(
        f"""SELECT v.message_id FROM vectors v WHERE {_MADE} AND v.kind = 'message' AND {_passes(filters)}
            ORDER BY v.message_id DESC OFFSET {SCANNED_MESSAGES} LIMIT 1""",
        vars(probe) | vars(filters) | {"owner": owner},
    )
    return max(ids, default=0)


def _passes(filters: Filters) -> str:
    if not filters.are_narrow:
        return "true"
    return f"EXISTS (SELECT FROM search_documents d WHERE d.message_id = v.message_id AND {filters.sql()})"
