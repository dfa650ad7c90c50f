"""When a turn is worth reviewing, and what the review is asked."""

from perdure.core.text import clip, one_line
from perdure.learning import form, wording
from perdure.learning.trace import Trace, UserMessage
from perdure.schemas.submission import Extra, Profile, ReviewOrigin

HARD_WORK_STEPS = 8
EVERY_TURNS = 10
_MOST_STEPS = 8
_INSTRUCTIONS = """\
This is a private review of the conversation, prompted by {why}. The user does not see it. Only the memory and skill \
tools work now.
Save what would change how a later session acts:
- With memory: a lasting preference or fact, with the user's exact words as `quote`. If it contradicts what you \
remember, replace that.
- With skill_manage: a procedure that was hard to find or that the user corrected. Patch a skill that covers it before \
you create one. Keep it short, say in the description when it applies, and copy in a complete example that succeeded:
Request: what was asked
Command: the exact command
Save nothing from routine work, nothing that only failed, and no claim that a tool is broken. Most reviews save \
nothing. End with one line on what you did."""


def key(turn_id: str) -> str:
    return f"review:{turn_id}"


def trigger(trace: Trace, number: int, used_skill: bool) -> str:
    """Why the turn calls for a review, or ''. No model is asked."""
    reasons = {
        "a correction": trace.correction(),
        "a recovery from a failure": trace.recovery(),
        "hard work": len(trace.steps_of(trace.turn_id)) >= HARD_WORK_STEPS,
        "something that the user said": form.lasting([said for said in trace.said if said.turn_id == trace.turn_id]),
        "the use of a skill": used_skill,
        "the number of turns": number % EVERY_TURNS == 0,
    }
    return next((reason for reason, holds in reasons.items() if holds), "")


def with_tools(trace: Trace, why: str, extends: bool, said: list[UserMessage], room: int) -> tuple[str, Profile]:
    """A review that `extends` the turn has its transcript already. Any other gets an account of it."""
    text = _INSTRUCTIONS.format(why=why)
    if not extends:
        lines = []
        for turn_id in dict.fromkeys([*(each.turn_id for each in said), trace.turn_id]):
            lines += [f"User: {clip(each.text, 2000)}" for each in said if each.turn_id == turn_id]
            lines += [
                f"{clip(step.written, 1000)}\n  {'ok' if step.ok else 'failed'}: {one_line(step.output, 200)}"
                for step in trace.steps_of(turn_id)
            ]
        text = "\n\n".join(["The conversation:", clip("\n".join(lines), room), text])
    profile = Profile(
        tools=["memory", "skills"],
        without=["skill_run", "catalog"],
        risky="deny",
        attended=False,
        max_steps=_MOST_STEPS,
        extends=trace.turn_id if extends else None,
        extra=Extra(review=ReviewOrigin(of=trace.turn_id, why=why)),
    )
    return text, profile


def with_form(trace: Trace, why: str, said: list[UserMessage], with_lesson: bool) -> tuple[str, Profile] | None:
    """None if there is nothing that a form could save."""
    lesson = form.lesson_in(trace) if with_lesson else None
    sentences = form.lasting(said)
    if lesson:
        taught = " ".join(each.text for each in lesson.corrections or [lesson.request])
        sentences = [each for each in sentences if not wording.quotes(taught, each)]
    elif with_lesson and (corrected := trace.correction()):
        parts = map(wording.squeeze, wording.sentences(corrected[1][-1].text))
        sentences += [p for p in parts if p not in sentences and len(wording.stems(p)) >= 4 and len(p) <= 200]
    if not lesson and not sentences:
        return None
    text, schema = form.build(lesson, sentences)
    origin = ReviewOrigin(of=trace.turn_id, why=why, sentences=sentences, lesson=bool(lesson))
    return text, Profile(tools=[], attended=False, recall=False, answer_schema=schema, extra=Extra(review=origin))
