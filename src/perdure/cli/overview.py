"""How a turn stands, for a reader who comes back to it after hours."""

from perdure.core.durations import shown_duration
from perdure.core.text import one_line
from perdure.core.usage import shown_cost
from perdure.schemas.timeline import Overview, Step

_MARKS = {"completed": "x", "in_progress": ">", "cancelled": "-"}


def described(overview: Overview) -> str:
    lines = [_standing(overview)]
    if overview.process.wait:
        lines.append(f"It waits for {overview.process.wait}")
    if overview.todo:
        lines.append("Tasks:")
        lines += [f"  [{_MARKS.get(item.status, ' ')}] {one_line(item.content, 100)}" for item in overview.todo]
    if steps := [line for step in overview.last_steps for line in _step_lines(step)]:
        lines += ["Last steps:", *steps]
    return "\n".join(lines)


def _standing(overview: Overview) -> str:
    process = overview.process
    used = overview.usage
    steps = "1 step" if used["steps"] == 1 else f"{used['steps']:,} steps"
    parts = [f"{process.turn} is {process.status}", shown_duration(process.age), steps]
    if used["total_tokens"]:
        parts.append(f"cost {shown_cost(used['cost'], used['unpriced_calls'])}")
    return " · ".join(parts)


def _step_lines(step: Step) -> list[str]:
    lines = []
    if step.text.strip() and step.tool_calls:  # an answer is shown in full, elsewhere
        lines.append(one_line(step.text, 100))
    for call in step.tool_calls:
        if call.seconds is None:
            lines.append(f"▸ {call.summary} (not finished)")
        else:
            lines.append(f"▸ {call.summary} ({'' if call.ok else 'failed, '}{shown_duration(call.seconds)})")
    return [f"  {step.number:>3} {line}" for line in lines]
