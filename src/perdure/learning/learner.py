"""The only way in which a model changes memory and skills: each proposal meets the gate, then the log."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from perdure.core.errors import ConflictError
from perdure.learning import changes, forgetting, gate, memory, trace, wording
from perdure.learning.changes import Author, edit
from perdure.learning.skills import library
from perdure.learning.skills.format import Skill
from perdure.schemas.memory import KeepResult
from perdure.store import changes as log
from perdure.store import forgotten, sessions, skills, traces, turns
from perdure.store.changes import ChangeRecord
from perdure.store.database import Query, Transaction
from perdure.store.facts import FactRecord
from perdure.store.skill_records import SkillRecord
from perdure.store.turn_records import TurnRecord

HOLD_ALL = 'learning.approve is "all".'


@dataclass(frozen=True)
class Learner:
    tx: Transaction
    by: Author
    trace: trace.Trace
    directory: str

    async def note(
        self,
        text: str,
        kind: str,
        quote: str = "",
        replaces: Sequence[FactRecord] = (),
        scope: str = "",
        **details: str,
    ) -> tuple[FactRecord, KeepResult]:
        """`details` are a claim's topic and cue."""
        gate.no_secrets(" ".join([text, quote, *details.values()]), self.tx.redact)
        about_user = kind == "user" or any(row.kind == "user" for row in replaces)
        backing = gate.fact(self.trace, text, about_user, quote)
        gate.no_secrets(backing.quote, self.tx.redact)
        if await forgetting.is_forgotten(self.tx, self.by.owner, text, backing, self.trace):
            if self.by.name == "review" and self.by.turn:
                await forgotten.mark_reviews(self.tx, [(await turns.get(self.tx, self.by.turn)).session_id])
            raise forgetting.ForgottenError(forgetting.REFUSAL)
        topic = details.get("topic", "")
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
            cue=details.get("cue", ""),
            session=backing.session,
        )
        overrules = not backing.by_user and any(row.origin != "agent" for row in replaces)
        by = self._held("It would replace a fact that you gave.") if overrules else self.by
        return await memory.keep(self.tx, by, claim, replaces)

    async def retire(self, fact: FactRecord, quote: str) -> ChangeRecord:
        reason = f"“{gate.users_words(self.trace, quote).quote}”"
        gate.no_secrets(reason, self.tx.redact)
        change = edit(fact, state="inactive")
        return await changes.make(self.tx, self.by, "fact retired", fact.text, reason, change)

    async def create(self, skill: Skill, reason: str) -> ChangeRecord | None:
        self._no_secrets(skill.name, skill.description, skill.body, *skill.triggers, reason)
        evidence = gate.new_skill(self.trace, skill.body)
        old = await skills.named(self.tx, self.by.owner, skill.name, library.STORED)
        if old and old.state != "inactive" and old.body != skill.body.strip():
            raise ConflictError(f"There is a skill {skill.name} already. Patch it instead.")
        return await library.save(self.tx, self.by, skill, reason, evidence)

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
            evidence += gate.patch(self.trace, before, after, quote)
        yours = row.pinned or row.origin != "agent"
        by = self._held("The skill is pinned, or the agent did not write it.") if yours else self.by
        return await library.save(self.tx, by, new, reason, evidence)

    def _no_secrets(self, *texts: str) -> None:
        gate.no_secrets("\n".join(texts), self.tx.redact)

    def _held(self, reason: str) -> Author:
        return replace(self.by, held=self.by.held or reason)


async def subject_of(db: Query, turn: TurnRecord) -> TurnRecord:
    """The turn whose record is the evidence: for a review, the one that it reviews."""
    if turn.kind == "review" and turn.profile.extra.review:
        return await turns.get(db, turn.profile.extra.review.of)
    return turn


async def open_for(tx: Transaction, turn: TurnRecord) -> Learner:
    subject = await subject_of(tx, turn)
    held = HOLD_ALL if turn.settings.learning.approve == "all" else ""
    if not held and await traces.read_the_web(tx, subject.session_id):
        held = "The session read text from the web or another outside source."
    by = Author(turn.owner, "review" if turn.kind == "review" else "agent", turn.id, held=held)
    found = await trace.read(tx, subject)
    session = await sessions.get(tx, subject.session_id)
    await log.lock(tx, turn.owner)
    return Learner(tx, by, found, session.directory)
