"""The review for a model too weak for tool calls.

Code finds the worked example and the sentences that may last. The model names the task and picks among the sentences.
"""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from perdure.core.errors import UsageError
from perdure.core.text import one_line
from perdure.learning import gate, wording
from perdure.learning.learner import Learner
from perdure.learning.skills import examples, format, library
from perdure.learning.skills.examples import Example
from perdure.learning.skills.format import Skill
from perdure.learning.trace import Step, Trace, UserMessage, asks_for_help
from perdure.store import skills
from perdure.store.skill_records import SkillRecord

NONE = "none"
_LONGEST_REQUEST = 300
_LONGEST_STEP = 700
_MOST_STEPS = 4
_MOST_SENTENCES = 5
_MOST_RULES = 6
_OPENER = re.compile(r"^\W*(?:(?:no|nope|wrong|actually|not quite|not like that|that.s wrong)\b[\s,.!:;—-]+)+", re.I)
_REJECTION = re.compile(r"(?:that|this|it)(?:['’]s| is| was) (?:not|wrong)\b", re.I)
_STANDING = re.compile(
    r"\b(?:from now on|in (?:the )?future|i prefer|call me|my name is"
    r"|(?:we|i|you|must|should|please) (?:always|never))\b"
    r"|^\W*(?:please )?(?:always|never(?! ?mind)|remember(?! when))\b|记住|以后",
    re.I,
)
_PERSONAL = re.compile(
    r"\b(?:i (?:live|work|hate|love|use|am an?|am allergic)|i'm (?:an?|allergic)|we use|always|never(?! ?mind)"
    r"|(?:my|our) (?:\w+ ){1,2}(?:is|are) (?:called|named))\b",
    re.I,
)
# These serve too many ends for one skill to hold all their examples.
_GENERAL = frozenset(
    """sh bash python python3 node perl ruby git echo printf cat ls cp mv mkdir touch grep sed awk find date tar curl
    make npm npx uv pip cargo go docker""".split()  # noqa: SIM905
)


@dataclass(frozen=True)
class Lesson:
    request: UserMessage
    steps: tuple[Step, ...]
    corrections: tuple[UserMessage, ...] = ()

    @property
    def example(self) -> Example:
        return Example(wording.squeeze(self.request.text), tuple(step.written for step in self.steps))

    @property
    def rules(self) -> list[str]:
        """The user's sentences, less bare rejections and commands, whose values a small model would copy."""
        if not self.corrections:
            return []
        said = [_OPENER.sub("", part) for part in wording.sentences(self.corrections[-1].text)]
        general = [part for part in said if not any(step.command and step.appears_in(part) for step in self.steps)]
        general = [part for part in general if not _REJECTION.match(part) or re.search(r"[:;]", part)]
        return [wording.squeeze(part) for part in general if len(wording.stems(part)) >= 4 and len(part) <= 200][:3]


def lesson_in(trace: Trace) -> Lesson | None:
    """What a correction, a recovery or the user's teaching in the turn has shown to work."""
    own = [said for said in trace.said if said.turn_id == trace.turn_id]
    steps = trace.steps_of(trace.turn_id)
    useful = [s for s in steps if s.succeeded and not asks_for_help(s) and len(s.written) <= _LONGEST_STEP]
    corrected = trace.correction()
    told = " ".join(said.text for said in (corrected[1] if corrected else own))
    given = [step for step in useful if step.command and step.appears_in(told)]
    if corrected:
        request, corrections = corrected
        wrong = {
            step.written
            for said in (request, *corrections[:-1])
            for step in trace.steps_of(said.turn_id)
            if said.turn_id != trace.turn_id
        }
        # After a bare "that's wrong" the next try is only another guess, and so is one that ignores a given command.
        handed = [each for each in re.findall(r"`([^`]+)`", told) if " " in each]
        heeded = [
            step
            for step in useful
            if step.written not in wrong
            and len(wording.stems(told)) >= 4
            and not (
                step.command and handed and not any(step.program in each or each in step.command for each in handed)
            )
        ]
        chosen = given or (heeded if steps and steps[-1].ok else [])
    elif own and (mended := trace.recovery()) and mended in useful:
        request = own[0]
        corrections = []
        chosen = [mended]
    elif own and any(map(_STANDING.search, wording.sentences(told))):
        request = own[0]
        corrections = []
        chosen = given
    else:
        return None
    once = tuple({step.written: step for step in chosen}.values())[-_MOST_STEPS:]
    return Lesson(request, once, tuple(corrections)) if once and len(request.text) <= _LONGEST_REQUEST else None


def lasting(said: list[UserMessage]) -> list[str]:
    """Sentences that sound as if they hold beyond the task at hand."""
    parts = (wording.squeeze(part) for each in said for part in wording.sentences(each.text))
    plain = [part for part in parts if len(part) <= 200 and not part.endswith(("?", "？"))]
    return [*dict.fromkeys(part for part in plain if _STANDING.search(part) or _PERSONAL.search(part))]


def build(lesson: Lesson | None, sentences: list[str]) -> tuple[str, dict[str, Any]]:
    """The form's text and its schema."""
    parts: list[str] = []
    fields: dict[str, Any] = {}
    if lesson:
        parts.append(f"{lesson.example}\ntask: say in a few words what kind of request this is.")
        fields["task"] = {"type": "string", "maxLength": 60}
    if sentences:
        parts.append(f'keep: which of the user\'s sentences is worth remembering for good? Else "{NONE}".')
        fields["keep"] = {"enum": [*sentences[-_MOST_SENTENCES:], NONE]}
    schema = {"type": "object", "properties": fields, "required": [*fields], "additionalProperties": False}
    return "\n\n".join(parts), schema


async def apply(learner: Learner, answer: dict[str, Any], sentences: list[str], with_lesson: bool) -> None:
    """Whatever the gate refuses is left out, and the rest is kept."""
    corrected = learner.trace.correction()
    if with_lesson and (lesson := lesson_in(learner.trace)):
        with suppress(UsageError):
            await _teach(learner, lesson, wording.squeeze(str(answer.get("task", ""))))
    for sentence in sentences:
        if sentence == answer.get("keep") or _STANDING.search(sentence):
            # What was said about one request comes back with requests like it, and not in every prompt.
            cue = ""
            if corrected and sentence in wording.squeeze(corrected[1][-1].text):
                cue = corrected[0].text[:_LONGEST_REQUEST]
            with suppress(UsageError):
                await learner.note(_OPENER.sub("", sentence), "fact" if cue else "user", sentence, cue=cue)


async def _teach(learner: Learner, lesson: Lesson, task: str) -> None:
    example = lesson.example
    last = lesson.steps[-1]
    if wording.share(task, str(example)) < 0.3:  # a small model's summary can be about something else altogether
        task = example.request
    house = last.command and last.program not in _GENERAL
    name = format.slug(last.program if house else " ".join([w for w in wording.words(task) if not w.isdigit()][:5]))
    why = f"It worked for “{example.request}”"
    if lesson.corrections:
        why = f"“{one_line(lesson.corrections[-1].text, 200)}”"
    row = await _home_for(learner, lesson, name, bool(house))
    if not row:
        unnamed = house and not wording.quotes(task, last.program)
        description = f"{task.rstrip('.')}, with {last.program}." if unnamed else task
        body = examples.with_example("\n".join(f"- {rule}" for rule in lesson.rules), example)
        await learner.create(Skill(name, description, body).triggered_by(example.request), why)
        return
    old = await library.whole(learner.tx, row)
    prose = examples.split(old.body)[0]
    rules = [rule for rule in lesson.rules if all(wording.likeness(rule, line) < 0.7 for line in prose.splitlines())]
    room = max(0, _MOST_RULES - len(prose.splitlines()))
    added = "".join(f"- {rule}\n" for rule in rules[:room])
    if not prose:
        added += "\n"
    body = added + examples.with_example(old.body, example)
    with suppress(gate.Refusal):
        await learner.revise(row, replace(old, body=body.strip()).triggered_by(example.request), why)


async def _home_for(learner: Learner, lesson: Lesson, name: str, house: bool) -> SkillRecord | None:
    """The skill that this lesson belongs in, if there is one."""
    tx = learner.tx
    owner = learner.by.owner
    row = await skills.named(tx, owner, name, library.STORED)
    if row and row.state != "inactive":
        return await skills.get(tx, row.successor) if row.successor else row
    if house:
        return None
    for each in await library.matches(tx, owner, lesson.request.text, library.STORED, 3):
        if each.origin == "agent" and f": {lesson.steps[-1].program} " in each.body:
            return each
    return None
