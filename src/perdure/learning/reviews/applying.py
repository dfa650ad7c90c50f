"""Carries out a review's answer. Each entry meets the gate by itself, so a refusal costs no other."""

from dataclasses import dataclass, replace
from itertools import pairwise

from perdure.core.errors import ConflictError, NotFoundError, UsageError
from perdure.core.skills import format
from perdure.core.skills.format import Skill
from perdure.core.text import one_line
from perdure.learning import forgetting, learner, wording
from perdure.learning.learner import Learner
from perdure.learning.reviews import account, form, queueing
from perdure.learning.reviews.form import FactEntry, Form, SkillEntry
from perdure.learning.skills import examples, library, outcomes
from perdure.learning.skills.examples import Example
from perdure.learning.trace import Step
from perdure.runtime.process import Runtime
from perdure.schemas.submission import ReviewOrigin
from perdure.store import facts, reviews, skills, turns
from perdure.store.database import Transaction
from perdure.store.facts import FactRecord
from perdure.store.reviews import Exchange
from perdure.store.turn_records import TurnProgress, TurnRecord

_LONGEST_REQUEST = 300
_MOST_EXAMPLE_STEPS = 6
_MOST_SHOWN_SKILLS = 2
_ROOM_FOR_STEPS = 12_000


async def finish(runtime: Runtime, tx: Transaction, review: TurnRecord, outcome: TurnProgress) -> None:
    origin = review.profile.extra.review
    if not origin or not outcome.steps:
        return
    subject = await turns.get(tx, origin.of)
    if not origin.turns:
        if review.profile.answer_schema:  # the form of version 0.1.0
            await reviews.enqueue(tx, subject)
        return

    answer = form.read(outcome.reply or "")
    if answer == Form():
        return
    by = await learner.open_for(runtime, tx, review)
    first = await turns.get(tx, origin.turns[0])
    exchanges = await reviews.exchanges(tx, subject.session_id, first.number, subject.number)
    if answer:
        await outcomes.from_review(tx, subject, exchanges, answer.failed)
    if not origin.is_form:
        return

    findings = []
    failed_skills = []
    if answer:
        findings = await _Entries(by, origin, exchanges, answer).save(queueing.barred(review))
        if not findings and not answer.tools:
            return
        findings.append("The rest of your answer is saved." if findings else "Your answer is saved.")
    if answer and answer.tools:
        steps = [step for step in by.trace.steps if step.turn_id in origin.turns]
        findings.append(f"The steps in full:\n{account.in_full(steps, _ROOM_FOR_STEPS)}")
        failed_skills = [name for each in exchanges if each.number in answer.failed for name in each.skills]
    if queueing.has_tools(review.settings):
        shown = [*dict.fromkeys(failed_skills)][:_MOST_SHOWN_SKILLS]
        await queueing.follow_up(tx, review, origin, "\n".join(findings), shown)


@dataclass(frozen=True)
class _Entries:
    by: Learner
    origin: ReviewOrigin
    exchanges: list[Exchange]
    answer: Form

    async def save(self, barred: set[str]) -> list[str]:
        """Returns what was refused, and why."""
        refusals = []
        entries: list[FactEntry | SkillEntry] = []
        if "memory" not in barred:
            entries += self.answer.facts
        if "skills" not in barred:
            entries += self.answer.skills
        for entry in entries:
            try:
                async with self.by.tx.savepoint():
                    await self._save(entry)
            except forgetting.ForgottenError:
                await self.by.erase_review()
            except (UsageError, ConflictError, NotFoundError) as error:
                subject = entry.text if isinstance(entry, FactEntry) else entry.name
                refusals.append(f"“{one_line(subject, 200)}” was refused. {error}")
        return refusals

    async def _save(self, entry: FactEntry | SkillEntry) -> None:
        if isinstance(entry, SkillEntry):
            await self._save_skill(entry)
        else:
            kind = "user" if entry.quote else "fact"
            await self.by.note(entry.text, kind, entry.quote, await self._replaced_by(entry))

    async def _replaced_by(self, entry: FactEntry) -> list[FactRecord]:
        """Only a fact that the review was shown, since a weak model makes ids up."""
        shown = await facts.shown_in(self.by.tx, self.by.by.turn or "", entry.replaces)
        return [fact for fact in shown if fact.state == "active"]

    async def _save_skill(self, entry: SkillEntry) -> None:
        by = self.by
        example = self._example(entry)
        row = await skills.named(by.tx, by.by.owner, format.slug(entry.name), library.STORED)
        if row and row.state == "merged":
            row = await library.usable(by.tx, by.by.owner, row.name, library.STORED)
        is_new = not row or row.state == "inactive"

        skill = Skill(format.slug(entry.name), wording.squeeze(entry.description), "")
        if row and not is_new:
            skill = await library.whole(by.tx, row)
        changed = replace(skill, body=examples.with_notes(skill.body, entry.notes))
        if example:
            changed = replace(changed, body=examples.with_example(changed.body, example)).triggered_by(example.request)

        reason = f"Learned in turn {self.origin.of}."
        if entry.quote:
            reason = f"“{one_line(entry.quote, 200)}”"
        elif example:
            reason = f"It worked for “{example.request}”"
        if not row or is_new:
            await by.create(changed, reason, entry.quote)
        elif changed.body != skill.body:
            await by.revise(row, changed, reason, entry.quote)

    def _example(self, entry: SkillEntry) -> Example | None:
        """The model picks the steps and the request, and both are copied from the record as they are."""
        picked = {call for number, call in enumerate(self.origin.steps, 1) if number in entry.steps}
        failed_turns = {each.id for each in self.exchanges if each.number in self.answer.failed}
        steps = [step for step in self.by.trace.steps if step.id in picked and step.succeeded]
        steps = [step for step in steps if step.turn_id not in failed_turns] or steps
        steps = self._as_corrected(entry, steps)
        if not steps:
            return None
        written = tuple(dict.fromkeys(step.written for step in steps))
        request = one_line(self._request(entry, steps[0]), _LONGEST_REQUEST)
        return Example(request, written[-_MOST_EXAMPLE_STEPS:])

    def _as_corrected(self, entry: SkillEntry, picked: list[Step]) -> list[Step]:
        """Where the user handed over the right command and it then succeeded, no earlier try is the example."""
        for before, exchange in pairwise(self.exchanges):
            tries = self.by.trace.steps_of(before.id)
            own = self.by.trace.steps_of(exchange.id)
            given = [step for step in own if step.succeeded and step.is_given_in(exchange.text)]
            programs = {step.program for step in given} & {step.program for step in tries}
            is_about_it = entry.turn in (before.number, exchange.number) and not picked and not entry.quote
            wrong = [step for step in picked if step in tries and step.program in programs]
            if programs and (is_about_it or wrong):
                return [step for step in self.by.trace.steps if step in given or (step in picked and step not in wrong)]
        return picked

    def _request(self, entry: SkillEntry, step: Step) -> str:
        named = [each for each in self.exchanges if each.number == entry.turn]
        exchange = (named or [each for each in self.exchanges if each.id == step.turn_id] or self.exchanges)[0]
        earlier = [each for each in self.exchanges if each.number < exchange.number]
        if earlier and step.is_given_in(exchange.text):  # a message that hands over the answer is not the request
            return earlier[-1].text
        return exchange.text
