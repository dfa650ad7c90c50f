"""Tokens and cost, one row a model call."""

from dataclasses import asdict

from perdure.core.usage import Usage
from perdure.store.database import Query


async def record(db: Query, owner: str, turn_id: str | None, purpose: str, model: str, usage: Usage) -> None:
    await db.all(
        """WITH logged AS (
               INSERT INTO usage (owner, turn_id, purpose, model, prompt_tokens, completion_tokens, cached_tokens, cost)
               VALUES (%(owner)s, %(turn)s, %(purpose)s, %(model)s, %(prompt_tokens)s, %(completion_tokens)s,
                       %(cached_tokens)s, %(cost)s) RETURNING *)
           UPDATE turns t SET prompt_tokens = t.prompt_tokens + l.prompt_tokens,
               completion_tokens = t.completion_tokens + l.completion_tokens,
               cached_tokens = t.cached_tokens + l.cached_tokens, cost = coalesce(t.cost + l.cost, t.cost, l.cost)
           FROM logged l WHERE t.id = l.turn_id""",
        {"owner": owner, "turn": turn_id, "purpose": purpose, "model": model, **asdict(usage)},
    )
