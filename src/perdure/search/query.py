"""Answers a query: draws candidates by its terms and by its meaning, ranks them and adds their surroundings."""

import asyncio
import math
import re
from dataclasses import replace
from itertools import combinations
from typing import Any

from perdure.runtime.process import Runtime
from perdure.schemas.search import SearchHit
from perdure.search import embeddings, indexing, meaning, ranking
from perdure.search.ranking import MessageKey, Term
from perdure.search.terms import STOP_WORDS, analyse, dates_in, fold, near_misses, speaker_terms, stem
from perdure.store import search_index
from perdure.store.database import Database, Query
from perdure.store.search_index import EVERY, Candidate, Draw, Filters

MAX_QUERY_CHARACTERS = 10_000
_MOST_TERMS = 24  # the rarest are kept
_MOST_DRAWS = 8
_WHOLE = 200  # a term in no more messages than this brings them all
_FEW = 25  # and any other its newest
_MOST_TO_SORT = 20_000
_RUNNERS_UP = 20
_MOST_CORRECTIONS = 4
_GUESS = 0.7
_NAME_IN_TEXT = 0.2
_WINDOW = 2
_HIT_CHARACTERS = 4000
_WORD = re.compile(r"(\w+)(?:['’]s\b)?")


async def search(runtime: Runtime, owner: str, query: str, limit: int, filters: Filters) -> list[SearchHit]:
    db = runtime.db
    query = query[:MAX_QUERY_CHARACTERS]
    await indexing.catch_up(db, owner)
    (terms, drawn), nearness = await asyncio.gather(
        _by_words(db, owner, query, limit, filters), _by_meaning(runtime, owner, query, filters)
    )
    related = {message for message, value in nearness.items() if value >= ranking.RELATED}
    if not drawn and not related:
        return []
    near = ranking.standing_out(nearness)
    texts = [term.text for term in terms]
    async with db.transaction() as tx:
        for row in await search_index.with_ids(tx, owner, texts, [*near], filters) if near else []:
            drawn.append(replace(row, wanted=bool(row.matched) or row.message_id in related))
        rows: dict[MessageKey, Candidate] = {(row.session_id, row.position): row for row in drawn}
        scores = ranking.score(terms, near, rows, rows)
        leaders = _best(scores, rows)[: _RUNNERS_UP + limit]
        around = {(session, position + step) for session, position in leaders for step in ranking.NEIGHBOURS}
        for row in await search_index.at_places(tx, owner, texts, list(around - rows.keys()), filters):
            rows[row.session_id, row.position] = row
        scores |= ranking.score(terms, near, rows, {*leaders, *around} & rows.keys())
        ranked = {rows[place].message_id: scores[place] for place in _best(scores, rows)}
        return await _hits(tx, ranked, limit, query)


async def _by_meaning(runtime: Runtime, owner: str, query: str, filters: Filters) -> meaning.Nearness:
    """A speaker's name is scored apart. In the meaning it would only favour messages that greet that speaker."""
    if not embeddings.configured(runtime):
        return {}
    speakers = await search_index.frequencies(runtime.db, owner, [*speaker_terms(query)])
    subject = _WORD.sub(lambda word: "" if speaker_terms(word[1]) & speakers.keys() else word[0], query)
    return await meaning.of_messages(runtime, owner, subject, filters)


async def _by_words(
    db: Database, owner: str, query: str, limit: int, filters: Filters
) -> tuple[list[Term], list[Candidate]]:
    terms, total = await _terms(db, owner, query)
    if not terms:
        return [], []
    texts = [term.text for term in terms]
    async with db.transaction() as tx:
        drawn = await search_index.candidates(tx, owner, texts, _draws(terms, total, limit), total, filters)
        # With one word, the shorter message is the better hit, however old it is.
        if len(terms) == 1 and _WHOLE < terms[0].frequency <= _MOST_TO_SORT:
            drawn += await search_index.shortest_with(tx, owner, texts, max(_FEW, 2 * limit), filters)
    return terms, drawn


def _best(scores: dict[MessageKey, float], rows: dict[MessageKey, Candidate]) -> list[MessageKey]:
    wanted = [place for place in scores if rows[place].wanted]
    return sorted(wanted, key=lambda place: (scores[place], rows[place].message_id), reverse=True)


async def _terms(db: Database, owner: str, query: str) -> tuple[list[Term], int]:
    """The query's terms that stand in the owner's history, rarest first, and the size of that history."""
    found = dict(analyse(query, query=True))
    telling = {
        term: word for term, word in found.items() if word not in STOP_WORDS and (term[0] != "=" or len(term) > 2)
    }
    words = dict(list((telling or found).items())[:200])
    names = {f"@{word}" for word in words.values() if word}
    known = await search_index.frequencies(db, owner, [EVERY, *words, *names, *dates_in(query)])
    total = known.pop(EVERY, 0)
    named = {stem(term[1:]) for term in known if term[0] == "@"}
    shares = {term: _NAME_IN_TEXT if term in named else 1.0 for term in known}
    unknown = [
        word for term, word in words.items() if term not in {*known, *named} and word.isalpha() and 4 <= len(word) <= 30
    ]
    for word in unknown[:_MOST_CORRECTIONS] if total else []:
        typos = {}
        if len(word) > 4 or len(words) == 1:
            typos = await search_index.frequencies(db, owner, [miss for miss in near_misses(word) if len(miss) > 2])
        guesses = typos or await search_index.completions(db, owner, word)
        for term in sorted(guesses, key=guesses.__getitem__, reverse=True)[:2]:
            if term not in known and term not in STOP_WORDS:
                known[term] = guesses[term]
                shares[term] = _GUESS
    terms = [Term(text, count, shares[text] * ranking.rarity(count, total)) for text, count in known.items()]
    return sorted(terms, key=lambda term: (term.frequency, term.text))[:_MOST_TERMS], total


def _draws(terms: list[Term], total: int, limit: int) -> list[Draw]:
    """Each term alone and, where that gives only the newest of its messages, together with others."""
    chosen = ([term for term in terms if term.text[0] != "@"] or terms)[:_MOST_DRAWS]
    whole = max(_WHOLE, 2 * limit)
    few = max(_FEW, 2 * limit)
    cut_short = [term for term in chosen if term.frequency > whole]
    groups = {(term,) for term in chosen} | {*combinations(cut_short[:3], 2)} | ({tuple(cut_short[:4])} - {()})
    return [
        Draw(
            tuple(term.text for term in group),
            total * math.prod(term.frequency / total for term in group),
            few if group[0] in cut_short else whole,
        )
        for group in groups
    ]


async def _hits(db: Query, ranked: dict[int, float], limit: int, query: str) -> list[SearchHit]:
    hits: list[SearchHit] = []
    origins: dict[tuple[Any, ...], str] = {}
    waiting = list(ranked)
    while waiting and len(hits) < limit:
        page = waiting[:limit]
        waiting = waiting[limit:]
        for row in await search_index.with_windows(db, page, _WINDOW):
            text = indexing.text_of(row)
            # A branch holds copies of its parent's messages.
            if origins.setdefault((row.root_id, row.created_at, text), row.session_id) != row.session_id:
                continue
            shown = {"text": _excerpt(text, query), "score": round(ranked[row.id], 4)}
            place = {"session": row.session_id, "message": row.id, "time": row.created_at}
            hits.append(SearchHit.model_validate(vars(row) | shown | place))
    return hits[:limit]


def _excerpt(text: str, query: str) -> str:
    """A long message is cut down to the part around the query's longest word that stands in it."""
    if len(text) <= _HIT_CHARACTERS:
        return text
    folded = fold(text).lower()
    words = sorted(fold(query).lower().split()[:50], key=len, reverse=True)
    at = next((found for word in words if (found := max(folded.find(word), folded.find(stem(word)))) >= 0), 0)
    start = max(0, at - 200)
    end = start + _HIT_CHARACTERS
    before = "…" if start else ""
    after = "…" if end < len(text) else ""
    return f"{before}{text[start:end]}{after}"
