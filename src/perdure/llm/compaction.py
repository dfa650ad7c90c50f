"""Makes room in the context by putting a digest in place of the older messages."""

from collections.abc import Sequence

from perdure.core.settings.model import ModelChoice
from perdure.core.text import clip
from perdure.core.usage import Usage
from perdure.llm.errors import ModelError
from perdure.llm.models import Models
from perdure.llm.transcript import Stored, estimate_tokens, to_wire, units

_INSTRUCTIONS = (
    "Summarise this conversation for the agent that will continue it without the original. Keep the user's goals and "
    "constraints, decisions, what was done and its outcome, exact paths, names and figures, and what remains. "
    "Write only the summary, in at most {words} words."
)


def split(rows: Sequence[Stored], model: ModelChoice, keep_tokens: int) -> list[Stored]:
    """The older messages, to be summarised. The newest unit always stays, so the model sees every tool's result."""
    grouped = units(rows)
    kept, size = 0, 0
    for unit in reversed(grouped):
        size += estimate_tokens(to_wire(unit, model))
        if kept and size > keep_tokens:
            break
        kept += 1
    return [row for unit in grouped[: len(grouped) - kept] for row in unit]


async def summarise(
    models: Models, model: ModelChoice, window: int, earlier: str, rows: Sequence[Stored]
) -> tuple[str, Usage]:
    """A summary of `earlier` and `rows`. If the model cannot write one, an excerpt stands in, so the turn goes on."""
    room = min(12_000, window * 3 // 10)
    each = max(200, window * 3 // 2 // max(len(rows), 1))
    text = "\n".join([earlier, *(_line(row, each * (1 if row["role"] == "tool" else 3)) for row in rows)]).strip()
    messages = [
        {"role": "system", "content": _INSTRUCTIONS.format(words=room // 8)},
        {"role": "user", "content": clip(text, window * 3 // 2)},
    ]
    try:
        reply = await models.ask(model, messages)
    except ModelError:
        return clip(text, room), Usage()
    return clip(reply.text.strip() or text, room), reply.usage


def _line(row: Stored, limit: int) -> str:
    calls = "".join(f"\n  calls {call['name']} {clip(call['arguments'], limit)}" for call in row["tool_calls"])
    return f"{row['role']}: {clip(row['content'], limit)}{calls}"
