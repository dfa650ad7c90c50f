"""What the server's own routes answer. All but the health check follow OpenAI's protocol."""

from typing import Literal, Self

from pydantic import BaseModel, ConfigDict

from perdure.schemas.base import Omissible
from perdure.schemas.usage import Health

FinishReason = Literal["stop", "tool_calls"]


class Answer(BaseModel):
    model_config = ConfigDict(frozen=True, json_schema_serialization_defaults_required=True)


class ApiErrorDetail(Answer):
    code: str
    type: str
    message: str


class ApiError(Answer):
    error: ApiErrorDetail

    @classmethod
    def saying(cls, code: str, message: str) -> Self:
        return cls(error=ApiErrorDetail(code=code, type=code, message=message))


class ServerHealth(Health):
    status: Literal["ok"] = "ok"


class Model(Answer):
    id: str = "perdure"
    object: Literal["model"] = "model"
    created: int = 0
    owned_by: str = "perdure"


class ModelList(Answer):
    object: Literal["list"] = "list"
    data: list[Model]


class PromptTokensDetails(Answer):
    cached_tokens: int


class CompletionUsage(Answer):
    prompt_tokens: int
    completion_tokens: int
    total_tokens: int
    prompt_tokens_details: PromptTokensDetails

    @classmethod
    def counting(cls, *, prompt: int, completion: int, cached: int) -> Self:
        return cls(
            prompt_tokens=prompt,
            completion_tokens=completion,
            total_tokens=prompt + completion,
            prompt_tokens_details=PromptTokensDetails(cached_tokens=cached),
        )


class FunctionCall(Answer):
    name: str
    arguments: str


class ToolCall(Answer):
    index: int
    id: str
    type: Literal["function"] = "function"
    function: FunctionCall


class CompletionMessage(Answer):
    role: Literal["assistant"] = "assistant"
    content: str
    tool_calls: Omissible[list[ToolCall]] = None


class CompletionChoice(Answer):
    index: int = 0
    message: CompletionMessage
    finish_reason: FinishReason


class ChatCompletion(Answer):
    id: str
    object: Literal["chat.completion"] = "chat.completion"
    created: int
    model: str
    choices: list[CompletionChoice]
    usage: CompletionUsage


class ChunkDelta(Answer):
    role: Omissible[Literal["assistant"]] = None
    content: Omissible[str] = None
    tool_calls: Omissible[list[ToolCall]] = None


class ChunkChoice(Answer):
    index: int = 0
    delta: ChunkDelta
    finish_reason: FinishReason | None = None


class ChatCompletionChunk(Answer):
    id: str
    object: Literal["chat.completion.chunk"] = "chat.completion.chunk"
    created: int
    model: str
    choices: list[ChunkChoice]
    usage: Omissible[CompletionUsage] = None
