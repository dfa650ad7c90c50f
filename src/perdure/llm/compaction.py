"""Makes room in the context by putting a summary in place of the older messages."""

from collections.abc import Sequence

from perdure.core.text import clip
from perdure.llm import tokens
from perdure.llm.transcript import plain_messages, units
from perdure.llm.types import Request
from perdure.schemas.messages import StoredMessage

_INSTRUCTIONS = (
    "Summarise this conversation for the agent that will continue it without the original. Keep every instruction and "
    "constraint from the user, their goals, decisions, what was done and its outcome, exact paths, names and figures, "
    "and what remains. Write only the summary, in at most {words} words."
)
_LEAST_SHOWN = 200


def size_of(rows: Sequence[StoredMessage]) -> int:
    return tokens.in_messages(plain_messages(rows))


def split(rows: Sequence[StoredMessage], keep_tokens: int) -> list[StoredMessage]:
    """The older messages, to be summarised. The newest unit always stays, so the model sees every tool's result."""
    grouped = units(rows)
    kept = 0
    size = 0
    for unit in reversed(grouped):
        size += size_of(unit)
        if kept and size > keep_tokens:
            break
        kept += 1
    return [row for unit in grouped[: len(grouped) - kept] for row in unit]


def summary_room(window: int) -> int:
    """In characters."""
    return min(12_000, window * 3 // 10)


def first_pass(rows: Sequence[StoredMessage], window: int) -> list[StoredMessage]:
    """As many of the rows as one request can show with the user's words whole. The rest take another pass."""
    room = _input_room(window)
    taken: list[StoredMessage] = []
    for unit in units(rows):
        room -= sum(len(_line(row, _LEAST_SHOWN, _input_room(window))) for row in unit)
        if taken and room < 0:
            break
        taken += unit
    return taken


def request_for(earlier: str, rows: Sequence[StoredMessage], window: int, room: int) -> Request:
    """Asks for a summary of `earlier` and `rows` in `room` characters. The user's words are shortened last."""
    available = _input_room(window)
    said = sum(len(row["content"]) for row in rows if row["role"] == "user")
    others = sum(1 + len(row["tool_calls"]) for row in rows if row["role"] != "user")
    each = max(_LEAST_SHOWN, (available - said) // max(others, 1))
    text = "\n".join(_line(row, each, available) for row in rows)
    shown = f"{clip(earlier, window // 2)}\n{clip(text, available * 5 // 4)}".strip()
    return Request.single(_INSTRUCTIONS.format(words=room // 8), shown)


def _input_room(window: int) -> int:
    """In characters: about half of the context."""
    return window * 3 // 2


def _line(row: StoredMessage, limit: int, user_limit: int) -> str:
    calls = "".join(f"\n  calls {call['name']} {clip(call['arguments'], limit)}" for call in row["tool_calls"])
    return f"{row['role']}: {clip(row['content'], user_limit if row['role'] == 'user' else limit)}{calls}"
