"""The full-text tables: filling them, and drawing a bounded number of candidates from them."""

import math
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from perdure.schemas.messages import Role, StoredCall
from perdure.store.database import Query, Transaction

EVERY = "*"


@dataclass(frozen=True)
class Filters:
    after: datetime | None = None
    before: datetime | None = None
    role: str | None = None
    directory: str | None = None
    session: str | None = None
    except_turn: str | None = None

    @property
    def are_narrow(self) -> bool:
        """Whether what they leave out could crowd out the rest. A turn's own messages are too few for that."""
        return self != Filters(except_turn=self.except_turn)

    def sql(self) -> str:
        clauses = {
            "after": "d.created_at >= %(after)s",
            "before": "d.created_at < %(before)s",
            "role": "d.role = %(role)s",
            "session": "d.session_id = %(session)s",
            "directory": """d.session_id IN (SELECT id FROM sessions WHERE owner = %(owner)s
                            AND starts_with(directory || '/', rtrim(%(directory)s, '/') || '/'))""",
            "except_turn": "d.message_id NOT IN (SELECT id FROM messages WHERE turn_id = %(except_turn)s)",
        }
        return " AND ".join(["true", *(clause for name, clause in clauses.items() if getattr(self, name))])


@dataclass(frozen=True)
class Draw:
    terms: tuple[str, ...]  # that must all stand in a message
    expected: float  # how many messages may hold them
    most: int


@dataclass(frozen=True)
class FoundMessage:
    id: int
    session_id: str
    role: Role
    name: str | None
    content: str
    tool_calls: list[StoredCall]
    created_at: datetime
    title: str  # its session's


@dataclass(frozen=True)
class WaitingMessage(FoundMessage):
    kind: str  # its session's
    summary: str
    position: int | None  # if it is being indexed again
    last_position: int | None  # in its session


@dataclass(frozen=True)
class MessageInContext(FoundMessage):
    external_id: str | None
    root_id: str
    window: list[dict[str, Any]]


@dataclass(frozen=True)
class Document:
    message: WaitingMessage
    position: int
    length: int
    terms: set[str]


@dataclass(slots=True)
class Candidate:
    message_id: int
    session_id: str
    position: int
    role: str
    length: int
    matched: int  # bit n is whether term n stands there
    wanted: bool = True  # whether it passes the filters


def _quoted(term: str) -> str:
    return "'" + term.replace("\\", "\\\\").replace("'", "''") + "'"


async def owners_behind(db: Query) -> list[str]:
    return await db.values("SELECT DISTINCT owner FROM search_backlog")


async def backlog_exceeds(db: Query, messages: int, seconds: float) -> bool:
    """Whether more than so many messages wait, or the first has waited that long.

    One that was removed meanwhile, or imported with a time in the future, has no age, and must not hold up the rest.
    """
    return await db.any(
        """(SELECT 1 FROM search_backlog OFFSET %s LIMIT 1)
           UNION ALL
           SELECT 1 FROM (SELECT min(message_id) AS id FROM search_backlog) head
           WHERE head.id IS NOT NULL AND NOT EXISTS (
               SELECT FROM messages m
               WHERE m.id = head.id AND m.created_at BETWEEN now() - make_interval(secs => %s) AND now())""",
        [messages, seconds],
    )


async def is_behind(db: Query, owner: str) -> bool:
    return await db.any("SELECT 1 FROM search_backlog WHERE owner = %s LIMIT 1", [owner])


async def count_backlog(db: Query, owner: str) -> int:
    count: int = await db.value("SELECT count(*) FROM search_backlog WHERE owner = %s", [owner])
    return count


async def _lock(tx: Transaction, owner: str) -> None:
    await tx.execute("SELECT pg_advisory_xact_lock(3, hashtext(%s))", [owner])


async def take_backlog(tx: Transaction, owner: str, limit: int, characters: int) -> list[WaitingMessage]:
    """The oldest waiting messages, each with its place in its session. One indexer at a time serves an owner."""
    await tx.execute("SET LOCAL idle_in_transaction_session_timeout = '5min'")  # a batch of long messages takes time
    await _lock(tx, owner)
    return await tx.records(
        WaitingMessage,
        """WITH taken AS (
               DELETE FROM search_backlog WHERE owner = %(owner)s AND message_id = ANY(ARRAY(
                   SELECT message_id FROM search_backlog WHERE owner = %(owner)s ORDER BY message_id LIMIT %(limit)s))
               RETURNING message_id),
           replaced AS (DELETE FROM search_documents WHERE message_id = ANY(ARRAY(SELECT message_id FROM taken))
                        RETURNING message_id, position)
           SELECT m.id, m.session_id, m.role, m.name, left(m.content, %(characters)s) AS content, m.tool_calls,
                  m.created_at, s.kind, s.title, s.summary, r.position,
                  (SELECT max(position) FROM search_documents d WHERE d.session_id = m.session_id) AS last_position
           FROM messages m JOIN sessions s ON s.id = m.session_id LEFT JOIN replaced r ON r.message_id = m.id
           WHERE m.id = ANY(ARRAY(SELECT message_id FROM taken)) ORDER BY m.id""",
        {"owner": owner, "limit": limit, "characters": characters},
    )


async def add(tx: Transaction, owner: str, documents: list[Document]) -> None:
    columns = [
        [each.message.id for each in documents],
        [each.message.session_id for each in documents],
        [each.message.role for each in documents],
        [each.message.created_at for each in documents],
        [each.position for each in documents],
        [each.length for each in documents],
        [" ".join(map(_quoted, {EVERY, *each.terms})) for each in documents],
    ]
    await tx.execute(
        """INSERT INTO search_documents (owner, message_id, session_id, role, created_at, position, length, terms)
           SELECT %s, id, session, role, at, position, length, terms::tsvector
           FROM unnest(%b::bigint[], %b::text[], %b::text[], %b::timestamptz[], %b::int[], %b::int[], %b::text[])
                AS given (id, session, role, at, position, length, terms)""",
        [owner, *columns],
    )


async def index_again(tx: Transaction, owner: str, session_id: str) -> None:
    """Call before changing a session's title or summary, which are indexed with its first message.

    It shuts the indexer out until the commit. One at work could have read the old words, and not yet show its row.
    """
    await _lock(tx, owner)
    await tx.execute(
        """INSERT INTO search_backlog SELECT owner, message_id FROM search_documents
           WHERE session_id = %s AND position = 0 ON CONFLICT DO NOTHING""",
        [session_id],
    )


async def frequencies(db: Query, owner: str, terms: list[str]) -> dict[str, int]:
    rows = await db.all("SELECT term, documents FROM search_terms WHERE owner = %s AND term = ANY(%b)", [owner, terms])
    return {row["term"]: row["documents"] for row in rows}


async def completions(db: Query, owner: str, prefix: str) -> dict[str, int]:
    sql = "SELECT term, documents FROM search_terms WHERE owner = %s AND term > %s AND term < %s ORDER BY term LIMIT 3"
    return {row["term"]: row["documents"] for row in await db.all(sql, [owner, prefix, prefix + "\U0010ffff"])}


def _described(terms: list[str]) -> tuple[str, dict[str, str]]:
    """The columns that ranking needs, and their parameters."""
    bits = " | ".join(f"((d.terms @@ %(t{n})s::tsquery)::int << {n})" for n in range(len(terms)))
    columns = f"d.message_id, d.session_id, d.position, d.role, d.length, {bits or 0} AS matched"
    return columns, {f"t{n}": _quoted(term) for n, term in enumerate(terms)}


async def candidates(
    tx: Transaction, owner: str, terms: list[str], draws: list[Draw], total: int, filters: Filters
) -> list[Candidate]:
    """The newest messages of each draw.

    A rare term is looked up in the index. A common one is met soon enough by reading back from the newest message.
    Either way the work grows only with the square root of the history.
    """
    columns, given = _described(terms)
    parameters: dict[str, Any] = {"owner": owner, **given, **vars(filters)}
    # The function is the operator's twin, which no index serves; likewise `|| ''` and `+ 0`. They fix the plan.
    ways = {
        "scan": ("d.owner = %(owner)s AND ts_match_vq(d.terms, draw.query)", "message_id"),
        "look_up": ("d.owner || '' = %(owner)s AND d.terms @@ draw.query", "message_id + 0"),
    }
    parts = []
    for way, (where, order) in ways.items():
        own = [draw for draw in draws if (draw.expected > math.sqrt(draw.most * total) / 2) == (way == "scan")]
        parameters[way] = [" & ".join(map(_quoted, draw.terms)) for draw in own]
        parameters[f"{way}_most"] = [draw.most for draw in own]
        parts.append(
            f"""SELECT d.* FROM unnest(%({way})b::text[]::tsquery[], %({way}_most)s::int[]) draw (query, most),
                    LATERAL (SELECT {columns} FROM search_documents d WHERE {where} AND {filters.sql()}
                             ORDER BY {order} DESC LIMIT draw.most) d"""
        )
    await tx.execute(
        """SET LOCAL enable_seqscan = off; SET LOCAL max_parallel_workers_per_gather = 0;
           SET LOCAL plan_cache_mode = force_generic_plan"""
    )
    return await tx.records(Candidate, " UNION ".join(parts), parameters)


async def shortest_with(db: Query, owner: str, terms: list[str], most: int, filters: Filters) -> list[Candidate]:
    """The shortest messages of any age that hold the first term."""
    columns, given = _described(terms)
    return await db.records(
        Candidate,
        f"""SELECT {columns} FROM search_documents d WHERE d.message_id = ANY(ARRAY(
                SELECT message_id FROM search_documents d
                WHERE d.owner || '' = %(owner)s AND d.terms @@ %(t0)s::tsquery AND {filters.sql()}
                ORDER BY length, message_id DESC LIMIT %(most)s))""",
        {"owner": owner, "most": most, **given, **vars(filters)},
    )


async def with_ids(
    db: Query, owner: str, terms: list[str], message_ids: list[int], filters: Filters
) -> list[Candidate]:
    columns, given = _described(terms)
    return await db.records(
        Candidate,
        f"SELECT {columns} FROM search_documents d WHERE d.message_id = ANY(%(ids)b::bigint[]) AND {filters.sql()}",
        {"owner": owner, "ids": message_ids, **given, **vars(filters)},
    )


async def at_places(
    db: Query, owner: str, terms: list[str], places: list[tuple[str, int]], filters: Filters
) -> list[Candidate]:
    """Those of the messages at (session, position) that hold a term."""
    columns, given = _described(terms)
    where = {"sessions": [session for session, _ in places], "positions": [position for _, position in places]}
    return await db.records(
        Candidate,
        f"""SELECT d.* FROM unnest(%(sessions)b::text[], %(positions)b::int[]) p (session_id, position),
                LATERAL (SELECT {columns}, {filters.sql()} AS wanted FROM search_documents d
                         WHERE session_id = p.session_id AND position = p.position OFFSET 0) d
            WHERE matched <> 0""",
        {"owner": owner, **given, **where, **vars(filters)},
    )


async def with_windows(db: Query, message_ids: list[int], reach: int) -> list[MessageInContext]:
    """The visible ones of these messages, in the order given, each with the messages around it."""
    shown = "id AS message, external_id, role, name, left(content, 2000) AS text, created_at AS time"
    beside = f"SELECT {shown} FROM messages WHERE session_id = m.session_id AND NOT hidden"
    return await db.records(
        MessageInContext,
        f"""SELECT m.id, m.session_id, m.external_id, m.role, m.name, left(m.content, 200000) AS content, m.tool_calls,
                   m.created_at, s.title, s.root_id, (SELECT json_agg(w ORDER BY message) FROM (
                       ({beside} AND id <= m.id ORDER BY session_id DESC, id DESC LIMIT %(reach)s + 1) UNION ALL
                       ({beside} AND id > m.id ORDER BY session_id, id LIMIT %(reach)s)) w) AS window
            FROM unnest(%(ids)s::bigint[]) WITH ORDINALITY given (id, n) JOIN messages m USING (id)
            JOIN sessions s ON s.id = m.session_id WHERE NOT m.hidden ORDER BY n""",
        {"ids": message_ids, "reach": reach},
    )
