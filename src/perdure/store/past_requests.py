"""What each step's request was made of. A copy of each would grow with the square of the transcript."""

from typing import Any

from pydantic import BaseModel

from perdure.core.errors import NotFoundError
from perdure.schemas.base import Schema
from perdure.schemas.timeline import ModelCall
from perdure.store.database import Query
from perdure.store.timeline import MODEL_CALL


class RequestParts(BaseModel):
    prefix: str  # a digest of the system prompt, the tools and the summary
    after: int  # its messages are those with these ids
    through: int
    hidden: list[tuple[int, int]] = []  # but for these stretches
    refusals: dict[str, Any] = {}
    overflows: int = 0
    fallback: int = 0  # 0 for the turn's own model


class PastCall(ModelCall):
    turn_id: str
    request: RequestParts
    request_digest: str | None


class PastPrompt(Schema):
    system_prompt: str
    tools: list[dict[str, Any]]
    digest: str


async def call(db: Query, owner: str, call_id: int) -> PastCall:
    sql = f"""SELECT {MODEL_CALL}, turn_id, request, request_digest FROM usage u
              WHERE id = %s AND owner = %s AND request IS NOT NULL AND turn_id IS NOT NULL"""
    found = await db.find(PastCall, sql, [call_id, owner])
    if not found:
        raise NotFoundError(f"The request of the model call {call_id} is not known.")
    return found


async def prompts(db: Query, session_id: str) -> list[PastPrompt]:
    return await db.records(PastPrompt, "SELECT * FROM past_prompts WHERE session_id = %s", [session_id])
