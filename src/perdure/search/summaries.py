"""The two places where a model writes about past sessions. Search itself needs neither."""

from perdure.core.settings.model import ModelChoice
from perdure.core.text import clip, one_line
from perdure.llm.types import Request
from perdure.schemas.messages import StoredMessage
from perdure.schemas.search import SearchHit

_SUMMARY = "Write a title of a few words for this conversation. Then, on a new line, summarise it in two sentences."
_ANSWER = (
    "Answer the question from these excerpts of past conversations, and from nothing else. "
    "Cite each excerpt that you use by its number, like [2]. If they do not hold the answer, say so."
)


def excerpt(rows: list[StoredMessage]) -> str:
    """A summary that needs no model: how the conversation began and ended."""
    said = [row["content"] for row in rows if row["role"] != "tool" and row["content"].strip()]
    return " … ".join(one_line(text, 200) for text in dict.fromkeys(said[:1] + said[-1:]))


def summary_request(model: ModelChoice, rows: list[StoredMessage]) -> Request:
    text = "\n".join(f"{row['role']}: {clip(row['content'], 1500)}" for row in rows if row["role"] != "tool")
    content = clip(text, min(20_000, model.context_window))
    return Request.single(_SUMMARY, content)


def answer_request(model: ModelChoice, question: str, hits: list[SearchHit]) -> Request:
    content = f"{numbered(hits, 2 * model.context_window)}\n\nQuestion: {question}"
    return Request.single(_ANSWER, content)


def numbered(hits: list[SearchHit], room: int) -> str:
    """Hits with their surroundings, for a model, in about `room` characters. ">" marks the hit itself."""
    each = max(120, min(600, room // max(1, 6 * len(hits))))
    blocks = []
    for number, hit in enumerate(hits, 1):
        lines = [f"[{number}] {hit.time:%Y-%m-%d}, session {hit.session}"]
        lines += hit.lines(own_length=2 * each, nearby_length=each)
        blocks.append("\n".join(lines))
    return "\n\n".join(blocks)
