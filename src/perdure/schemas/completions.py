"""One model call with no session and no tools."""

from typing import Any

from pydantic import Field

from perdure.schemas.base import Schema, StrictRequestBody
from perdure.schemas.submission import MAX_MESSAGE_CHARACTERS


class PlainRequest(StrictRequestBody):
    text: str = Field(min_length=1, max_length=MAX_MESSAGE_CHARACTERS)
    instructions: str = Field("", max_length=200_000, description="The whole system prompt.")
    answer_schema: dict[str, Any] | None = Field(None, description="A JSON schema that the model is asked to meet.")


class PlainUsage(Schema):
    prompt_tokens: int
    completion_tokens: int
    cached_tokens: int
    cost: float | None = Field(description="In dollars. Null if the model has no price.")


class PlainCompletion(Schema):
    text: str
    model: str
    usage: PlainUsage
