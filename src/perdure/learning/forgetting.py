"""Forgetting a fact in all its wordings, and keeping it from being learned again.

The user's messages stay in their sessions, where a later review reads them. So a forgotten fact leaves a tombstone,
and only what the user says afterwards can bring it back.
"""

import hashlib
import re
from collections.abc import Iterable
from dataclasses import dataclass

from perdure.core.ids import token
from perdure.learning import clauses, memory, wording
from perdure.learning.gate import Backing, Refusal
from perdure.learning.trace import Trace
from perdure.runtime.process import Runtime
from perdure.search import embeddings
from perdure.store import changes as log
from perdure.store import facts, forgotten
from perdure.store.database import Query, Transaction
from perdure.store.facts import FactRecord

REFUSAL = (
    "Not saved: the user had this erased from memory. Do not save it in other words. "
    "Only a new statement by the user brings it back."
)
_WORKFLOW_CLOSES_WITHIN_SECONDS = 10
_MOST_SIMILAR = 5
_NO_STATEMENT = re.compile(r"[?？]$|(?<!n't )(?<!n’t )(?<!not )(?<!never )\bforg[eo]t", re.I)


class ForgottenError(Refusal):
    pass


@dataclass(frozen=True)
class Erased:
    text: str
    count: int  # of facts, with their earlier wordings
    restatements: list[str]  # the other facts that said the same


@dataclass(frozen=True)
class _Statement:
    """A fact, or an attempt to save one, with the user's words behind it."""

    text: str
    quotes: frozenset[str]


async def forget(tx: Transaction, owner: str, fact_id: int) -> Erased:
    """Remove a fact, its earlier wordings, the agent's restatements of any of these, and Perdure's copies of all."""
    await log.lock(tx, owner)
    doomed = await _with_forerunners(tx, await facts.get(tx, owner, fact_id))
    named = [await _statement(tx, row) for row in doomed.values()]
    restatements = []
    for row in await facts.every(tx, owner, past=True):
        if row.origin != "agent" or row.id in doomed:
            continue
        other = await _statement(tx, row)
        if any(_restates(other, each) for each in named):
            line = await _with_forerunners(tx, row)
            if fact_id not in line:  # or it is the newer wording of a superseded fact, which the user kept
                doomed |= line
                restatements.append(row.text)
    statements = [await _statement(tx, row) for row in doomed.values()]
    await _erase_reviews(tx, owner, [*doomed], statements)
    await _blank_attempts(tx, owner, statements)
    for each in statements:
        await _add_tombstone(tx, owner, each)
    for key in sorted(doomed):
        await facts.erase(tx, doomed[key])
    return Erased(doomed[fact_id].text, len(doomed), restatements)


async def similar_to(runtime: Runtime, owner: str, text: str) -> list[FactRecord]:
    """Facts that may say the same in other words. A sister of the fact can be as near, so the user decides."""
    near = (await memory.recall(runtime, owner, text, None))[:_MOST_SIMILAR]
    embedded = near and await embeddings.embed(runtime, [text, *(row.text for row in near)])
    if not embedded:
        return []
    own, *others = embedded.vectors
    least = embedded.thresholds.nearly_same
    return [row for row, vector in zip(near, others, strict=True) if embeddings.cosine(own, vector) >= least]


async def is_forgotten(db: Query, owner: str, text: str, backing: Backing, trace: Trace) -> bool:
    """Whether a model's proposal would bring back a forgotten fact, other than on the user's new word."""
    message = next((said for said in trace.said if backing.source == f"message:{said.id}"), None)
    passage = ""
    if message:
        sentences = wording.sentences(message.text)
        passage = " ".join(sentences[n] for n in wording.quoted_range(sentences, backing.quote)) or backing.quote
    for tombstone in await forgotten.tombstones(db, owner):
        claimed = _hashed(tombstone.salt, clauses.subject(text))
        spoken = _hashed(tombstone.salt, clauses.subject(passage))
        known = set(tombstone.fact_terms)
        shared = len(claimed & known)
        if message and message.id <= tombstone.last_message:
            # Old words may still yield another fact, if it takes from them something that the forgotten one did not.
            covered = known | set(tombstone.source_terms)
            rests_on_it = bool(spoken & covered) and not (claimed & spoken) - covered
            if rests_on_it or (shared and 2 * shared >= min(len(claimed), len(known))):
                return True
        elif shared and 2 * shared >= max(len(claimed), len(known)):
            said_again = bool(claimed & spoken) and not _NO_STATEMENT.search(passage)
            if not said_again:
                return True
    return False


async def lift(tx: Transaction, owner: str, text: str) -> None:
    """The user has added this fact by hand, so it no longer counts as forgotten."""
    for tombstone in await forgotten.tombstones(tx, owner):
        if _hashed(tombstone.salt, clauses.subject(text)) == set(tombstone.fact_terms):
            await forgotten.remove_tombstone(tx, tombstone)


async def any_review_to_erase(db: Query) -> bool:
    return await forgotten.any_review_to_erase(db, _WORKFLOW_CLOSES_WITHIN_SECONDS)


async def erase_reviews(db: Query) -> int:
    """Those that were under way when a fact was forgotten, or that tried to save it again."""
    return await forgotten.erase_marked_reviews(db, _WORKFLOW_CLOSES_WITHIN_SECONDS)


def _restates(one: _Statement, other: _Statement) -> bool:
    """Erasing cannot be undone, so this asks for more than `is_forgotten` does."""
    first = clauses.subject(one.text)
    second = clauses.subject(other.text)
    for quote in one.quotes:
        if any(wording.quotes(each, quote) or wording.quotes(quote, each) for each in other.quotes):
            spoken = clauses.subject(quote)
            less, more = sorted((first & spoken, second & spoken), key=len)
            # A paraphrase with none of the user's words can be placed only if they said just one thing.
            if less <= more and (less or len(clauses.parse(quote)) == 1):
                return True
    fewer, most = sorted((first, second), key=len)
    return bool(fewer) and fewer <= most and 3 * len(fewer) >= 2 * len(most) and _agree(one.text, other.text)


def _agree(one: str, other: str) -> bool:
    """Whether two texts on one subject say the same of it, unlike "Lives in Berlin" and "Works in Berlin"."""
    first = clauses.parse(one)[0]
    second = clauses.parse(other)[0]
    same_verb = first.verbs == second.verbs or (first.is_attitude and second.is_attitude)
    return same_verb and first.negative == second.negative


async def _with_forerunners(db: Query, fact: FactRecord) -> dict[int, FactRecord]:
    return {row.id: row for row in (fact, *await facts.forerunners(db, fact.id))}


async def _statement(db: Query, fact: FactRecord) -> _Statement:
    evidence = await facts.evidence(db, fact.id)
    quotes = frozenset(each.quote for each in evidence if each.source.startswith("message:"))
    return _Statement(fact.text, quotes)


async def _erase_reviews(tx: Transaction, owner: str, fact_ids: list[int], statements: list[_Statement]) -> None:
    """A review puts things in its own words, so one that may have touched the fact goes as a whole."""
    reviews = set(await forgotten.reviews_behind(tx, owner, fact_ids))
    subjects = [subject for each in statements if (subject := clauses.subject(each.text))]
    for session, output in (await forgotten.review_outputs(tx, owner)).items():
        written = set(wording.stems(output))
        if any(2 * len(subject & written) >= len(subject) for subject in subjects):
            reviews.add(session)
    await forgotten.mark_reviews(tx, reviews)
    await forgotten.erase_marked_reviews(tx)


async def _blank_attempts(tx: Transaction, owner: str, statements: list[_Statement]) -> None:
    """Calls that tried to save the fact in other words, and were refused."""
    attempts = []
    for call in await forgotten.memory_calls(tx, owner):
        attempt = _Statement(call.content, frozenset(filter(None, [call.quote])))
        if any(_restates(attempt, each) for each in statements):
            attempts.append(call.id)
    await forgotten.blank_calls(tx, attempts)


async def _add_tombstone(tx: Transaction, owner: str, statement: _Statement) -> None:
    subject = clauses.subject(statement.text)
    spoken = [clause.subject for quote in statement.quotes for clause in clauses.parse(quote)]
    rested_on = [each for each in spoken if each & subject] or spoken
    salt = token(16)
    source_terms = _hashed(salt, (term for each in rested_on for term in each))
    await forgotten.add_tombstone(tx, owner, salt, sorted(_hashed(salt, subject)), sorted(source_terms))


def _hashed(salt: str, terms: Iterable[str]) -> set[str]:
    return {hashlib.sha256(f"{salt} {term}".encode()).hexdigest()[:16] for term in terms}
