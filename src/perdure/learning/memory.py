"""Facts: keeping, reinforcing, superseding, recalling and forgetting them."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from perdure.core.text import fact_mark
from perdure.learning import changes, relevance
from perdure.learning.changes import Author, edit
from perdure.runtime.process import Runtime
from perdure.schemas.memory import KeepResult
from perdure.search import meaning
from perdure.store import changes as log
from perdure.store import facts
from perdure.store.database import Query, Transaction
from perdure.store.facts import FactRecord

# Multiples of the threshold for related texts. A fact costs one line, so a doubtful one is shown.
_NEAR = 0.9
_NEAR_FOR_A_SEARCH = 0.8


@dataclass(frozen=True)
class Selection:
    """Facts, divided into those that fit in some room and those that do not."""

    shown: list[FactRecord]
    left_out: list[FactRecord]


@dataclass(frozen=True)
class Claim:
    text: str
    kind: str
    source: str
    confidence: float
    quote: str = ""
    project: str = ""
    topic: str = ""  # a new view of the user on a topic supersedes the old one
    session: str | None = None
    time: datetime | None = None


async def keep(
    tx: Transaction, by: Author, claim: Claim, replaces: Sequence[FactRecord] = ()
) -> tuple[FactRecord, KeepResult]:
    """Returns the fact, and what happened."""
    await log.lock(tx, by.owner)
    text = claim.text.strip()
    mark = fact_mark(text)
    twins = await facts.with_mark(tx, by.owner, mark, claim.project)
    older = [*replaces]
    if claim.topic and claim.kind == "user":
        older += await facts.on_topic(tx, by.owner, claim.topic, claim.project)
    older = [*{row.id: row for row in older}.values()]
    for twin in twins:
        cited = any(each.source == claim.source for each in await facts.evidence(tx, twin.id))
        if twin.state == "active" and not (replaces and (twin.text != text or twin.id != older[0].id)):
            if cited or by.held:
                return twin, "known"
            await facts.cite(tx, twin, claim.source, claim.quote, claim.session)
            await facts.reinforce(tx, twin.id)
            return await facts.get(tx, by.owner, twin.id), "reinforced"
        # The same source does not bring back what was since undone or corrected, unless the user types it again.
        if by.name != "user" and (cited or by.held):
            if await changes.waiting_for(tx, by.owner, "facts", twin.id):
                return twin, "pending"
            if cited:
                return twin, "known"
    older += [twin for twin in twins if twin.state == "active" and twin.id not in {o.id for o in older}]
    (words,) = await relevance.index(tx, f"{claim.topic} {text}")
    times = {}
    if claim.time:
        times = {"created_at": claim.time, "reinforced_at": claim.time}
    fact = await facts.add(
        tx,
        owner=by.owner,
        text=text,
        kind=claim.kind,
        project=claim.project,
        topic=claim.topic,
        confidence=claim.confidence,
        source=claim.source,
        mark=mark,
        words=words,
        origin=by.origin,
        **times,
    )
    await facts.cite(tx, fact, claim.source, claim.quote, claim.session)
    edits = [edit(row, state="superseded", successor=fact.id) for row in older]
    action = "fact superseded" if older else "fact added"
    await changes.make(tx, by, action, text, _reason(by, claim), edit(fact, state="active"), *edits)
    return await facts.get(tx, by.owner, fact.id), "pending" if by.held else "added"


def _reason(by: Author, claim: Claim) -> str:
    if claim.quote:
        return f"“{claim.quote}”"
    if by.name == "user":
        return "Added by you."
    return f"From {claim.source}."


async def profile(db: Query, owner: str, directory: str, room: int) -> Selection:
    """The views of the user, of which the best-founded get the `room`, in characters."""
    return within(await facts.about_user(db, owner, directory), room)


async def recall(
    runtime: Runtime, owner: str, text: str, directory: str | None, loosely: bool = False
) -> list[FactRecord]:
    """The facts that bear on a text, by its words or its meaning, best first.

    A search asks `loosely`, and gets all that share a word.
    """
    db = runtime.db
    asked = await relevance.request(db, text)
    rows = await facts.sharing_words(db, owner, [*(asked.words if loosely else asked.telling)], directory)
    scored = zip(rows, relevance.scores(asked, [row.words for row in rows]), strict=True)
    by_words = {
        row.id: score * (1 + row.confidence) for row, score in scored if loosely or relevance.bears_on(asked, row.words)
    }
    nearness = await meaning.of_facts(runtime, owner, relevance.with_parts(text), directory)
    least = _NEAR_FOR_A_SEARCH if loosely else _NEAR
    near = [fact_id for fact_id in nearness if nearness[fact_id] >= least]
    found = {row.id: row for row in rows if row.id in by_words}
    if missing := [fact_id for fact_id in near if fact_id not in found]:
        found |= {row.id: row for row in await facts.with_ids(db, missing)}
    fused = relevance.fused(by_words, nearness)
    return sorted(found.values(), key=lambda row: -fused[row.id])


def line(fact: FactRecord) -> str:
    earlier = ""
    if fact.supersedes and fact.origin == "agent":
        earlier = f" (earlier: {fact.supersedes})"
    return f"- {fact.text}{earlier} [{fact.created_at.date()}]"


def numbered_line(fact: FactRecord) -> str:
    return f"- {fact.text} [id {fact.id}]"


def within(rows: Sequence[FactRecord], room: int, most: int | None = None) -> Selection:
    selection = Selection([], [])
    for row in rows:
        if len(line(row)) < room and len(selection.shown) != most:
            selection.shown.append(row)
            room -= len(line(row)) + 1
        else:
            selection.left_out.append(row)
    return selection
