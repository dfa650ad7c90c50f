"""The only way in which a model changes memory and skills: each proposal meets the gate, then the log."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

from perdure.core.errors import ConflictError
from perdure.core.skills.format import Skill
from perdure.learning import changes, clauses, forgetting, gate, memory, provenance, trace, wording
from perdure.learning.changes import Author, edit
from perdure.learning.skills import library
from perdure.runtime.process import Runtime
from perdure.schemas.memory import KeepResult
from perdure.search import embeddings
from perdure.store import changes as log
from perdure.store import forgotten, sessions, skills, turns
from perdure.store.changes import ChangeRecord
from perdure.store.database import Query, Transaction
from perdure.store.facts import FactRecord
from perdure.store.skill_records import SkillRecord
from perdure.store.turn_records import TurnRecord

_FROM_OUTSIDE = "It has text from the web or another outside source."
_PARAPHRASE = 1.2  # times the threshold for related texts
T = TypeVar("T")


@dataclass(frozen=True)
class Learner:
    runtime: Runtime
    tx: Transaction
    by: Author
    trace: trace.Trace
    directory: str
    outside: provenance.OutsideText

    async def note(
        self,
        text: str,
        kind: str,
        quote: str = "",
        replaces: Sequence[FactRecord] = (),
        scope: str = "",
        topic: str = "",
    ) -> tuple[FactRecord, KeepResult]:
        self._no_secrets(text, quote, topic)
        about_user = kind == "user" or any(row.kind == "user" for row in replaces)
        backing = await self._checked(partial(gate.fact, self.trace, text, about_user, quote))
        self._no_secrets(backing.quote)
        if await forgetting.is_forgotten(self.tx, self.by.owner, text, backing, self.trace):
            raise forgetting.ForgottenError(forgetting.REFUSAL)
        project = ""
        if replaces:
            project = replaces[0].project
            topic = topic or replaces[0].topic
        elif scope == "project" or not backing.by_user:
            project = self.directory
        claim = memory.Claim(
            text=wording.squeeze(text),
            kind="user" if about_user else "fact",
            source=backing.source,
            confidence=backing.confidence,
            quote=backing.quote,
            project=project,
            topic=topic,
            session=backing.session,
        )
        by = await self._author_of(text)
        if backing.source.removeprefix("call:") in self.outside.calls:
            by = _held(by, _FROM_OUTSIDE)
        if not backing.by_user and any(row.origin != "agent" for row in replaces):
            by = _held(by, "It would replace a fact that you gave.")
        return await memory.keep(self.tx, by, claim, replaces)

    async def erase_review(self) -> None:
        """A review that has tried to save a forgotten fact holds a copy of it."""
        if self.by.name == "review" and self.by.turn:
            await forgotten.mark_reviews(self.tx, [(await turns.get(self.tx, self.by.turn)).session_id])

    async def retire(self, fact: FactRecord, quote: str) -> ChangeRecord:
        reason = f"“{gate.users_words(self.trace, quote).quote}”"
        self._no_secrets(reason)
        by = self.by
        if self.outside.calls and not clauses.subject(fact.text) & clauses.subject(quote):
            by = _held(by, "The session read outside text, and your words do not name this fact.")
        change = edit(fact, state="inactive")
        return await changes.make(self.tx, by, "fact retired", fact.text, reason, change)

    async def create(self, skill: Skill, reason: str, quote: str = "") -> ChangeRecord | None:
        self._no_secrets(skill.name, skill.description, skill.body, *skill.triggers, reason)
        evidence = await self._checked(partial(gate.new_skill, self.trace, skill.body, quote))
        old = await skills.named(self.tx, self.by.owner, skill.name, library.STORED)
        if old and old.state != "inactive" and old.body != skill.body.strip():
            raise ConflictError(f"There is a skill {skill.name} already. Patch it instead.")
        by = await self._author_of(skill.description, skill.body, *skill.triggers)
        return await library.save(self.tx, by, skill, reason, evidence)

    async def revise(self, row: SkillRecord, new: Skill, reason: str, quote: str = "") -> ChangeRecord | None:
        library.require_stored(row)
        old = await library.whole(self.tx, row)
        evidence = []
        scripts = [content.decode() for path, content in new.files.items() if old.files.get(path) != content]
        fresh = [line for line in new.body.splitlines() if line not in old.body]
        self._no_secrets(*fresh, *scripts, *new.triggers, new.description, reason, quote)
        for content in scripts:
            evidence += gate.script(self.trace, content)
        if not scripts or (new.body, new.description) != (old.body, old.description):
            before, after = (f"{each.description}\n{each.body}" for each in (old, new))
            evidence += await self._checked(partial(gate.patch, self.trace, before, after, quote))

        described = {new.description, *new.triggers} - {old.description, *old.triggers}
        by = await self._author_of(*fresh, *scripts, *described)
        if await library.is_pinned_by_user(self.tx, row):
            by = _held(by, "You pinned the skill.")
        return await library.save(self.tx, by, new, reason, evidence)

    async def _checked(self, check: Callable[[bool], T]) -> T:
        """Runs a check of the gate. If it knows none of the claim's words, their meaning decides."""
        try:
            return check(False)
        except gate.OtherWords as refusal:
            if not await self._is_near(refusal.claim, refusal.passage):
                raise
        return check(True)

    async def _is_near(self, claim: str, passage: str) -> bool:
        embedded = await embeddings.embed(self.runtime, [claim, passage])
        return (
            embedded is not None and embeddings.cosine(*embedded.vectors) >= _PARAPHRASE * embedded.thresholds.related
        )

    async def _author_of(self, *texts: str) -> Author:
        if await asyncio.to_thread(self.outside.is_source_of, "\n".join(texts), self.trace.users_words):
            return _held(self.by, _FROM_OUTSIDE)
        return self.by

    def _no_secrets(self, *texts: str) -> None:
        gate.no_secrets("\n".join(texts), self.tx.redact)


def _held(by: Author, reason: str) -> Author:
    return replace(by, held=by.held or reason)


async def subject_of(db: Query, turn: TurnRecord) -> TurnRecord:
    """The turn whose record is the evidence: for a review, the one that it reviews."""
    if turn.kind == "review" and turn.profile.extra.review:
        return await turns.get(db, turn.profile.extra.review.of)
    return turn


async def open_for(runtime: Runtime, tx: Transaction, turn: TurnRecord) -> Learner:
    subject = await subject_of(tx, turn)
    held = changes.hold_reason(turn.settings.learning)
    by = Author(turn.owner, "review" if turn.kind == "review" else "agent", turn.id, held=held)
    found = await trace.read(tx, subject)
    session = await sessions.get(tx, subject.session_id)
    outside = await provenance.outside_text(tx, subject.session_id)
    await log.lock(tx, turn.owner)
    return Learner(runtime, tx, by, found, session.directory, outside)
