"""The account of some turns that a review reads: the user's words, and as many steps as there is room for."""

from collections.abc import Sequence
from dataclasses import dataclass

from perdure.core.text import clip, one_line
from perdure.learning import wording
from perdure.learning.trace import Step, Trace
from perdure.store.reviews import Exchange

LONGEST_MESSAGE = 4000
_LONGEST_EARLIER_MESSAGE = 300
_LONGEST_STEP = 400
_LONGEST_OUTPUT = 120
_LONGEST_REPLY = 160
_LONGEST_WHOLE_STEP = 4000


@dataclass(frozen=True)
class Account:
    text: str
    steps: list[str]  # the ids of the calls that it shows, by their numbers from 1


def write(trace: Trace, exchanges: Sequence[Exchange], new_turns: Sequence[str], room: int) -> Account:
    """`room` is for the steps, in characters. A turn that is not among the `new_turns` only sets the scene."""
    taken = [step for exchange in exchanges for step in trace.steps_of(exchange.id)]
    shown = _most_telling(taken, room)
    blocks = []
    for exchange in exchanges:
        is_new = exchange.id in new_turns
        lines = [f"Turn {exchange.number}" if is_new else f"Turn {exchange.number}, reviewed before"]
        lines += _request(trace, exchange, LONGEST_MESSAGE if is_new else _LONGEST_EARLIER_MESSAGE)
        if exchange.skills:
            lines.append(f"Skills shown: {', '.join(exchange.skills)}")
        own = trace.steps_of(exchange.id)
        lines += [f"Step {shown.index(step) + 1}. {_brief(step)}" for step in own if step in shown]
        if left_out := sum(step not in shown for step in own):
            lines.append(f"({left_out} more steps)")
        if exchange.reply:
            lines.append(f"Agent: {one_line(exchange.reply, _LONGEST_REPLY)}")
        blocks.append("\n".join(lines))
    return Account("\n\n".join(blocks), [step.id for step in shown])


def in_full(steps: Sequence[Step], room: int) -> str:
    """For a review with tools, which must copy a step exactly."""
    lines = [f"{clip(step.written, _LONGEST_WHOLE_STEP)} → {_result(step)}" for step in steps]
    return clip("\n".join(lines), room)


def _request(trace: Trace, exchange: Exchange, limit: int) -> list[str]:
    """Each message is one line, so none can pass for another part of the account."""
    said = [each.text for each in trace.said if each.turn_id == exchange.id]
    if not said:
        return [f"Task, not in the user's words: {one_line(exchange.text, _LONGEST_EARLIER_MESSAGE)}"]
    return [f"User: {wording.squeeze(clip(text, limit))}" for text in said]


def _brief(step: Step) -> str:
    return f"{one_line(step.written, _LONGEST_STEP)} → {_result(step)}"


def _result(step: Step) -> str:
    if step.ok:
        return f"ok: {one_line(step.output, _LONGEST_OUTPUT // 3)}"
    return f"FAILED: {one_line(step.output[-_LONGEST_OUTPUT:], _LONGEST_OUTPUT)}"


def _most_telling(steps: list[Step], room: int) -> list[Step]:
    """First failures and what followed them, then the latest."""

    def rank(position: int) -> tuple[bool, int]:
        is_near_failure = any(not step.ok for step in steps[max(0, position - 2) : position + 1])
        return is_near_failure, position

    kept = []
    for position in sorted(range(len(steps)), key=rank, reverse=True):
        room -= len(_brief(steps[position]))
        if room < 0:
            break
        kept.append(position)
    return [steps[position] for position in sorted(kept)]
