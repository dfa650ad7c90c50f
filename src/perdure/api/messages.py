"""A chat completions request."""

import re
from typing import Any, Literal

from pydantic import BaseModel, Field
from typing_extensions import TypedDict

from perdure.core.errors import UsageError

_DATA_URL = re.compile(r"data:(image/[\w.+-]+);base64,(.*)", re.S)


class InlineImage(TypedDict):
    """The control service checks its type and its size."""

    media_type: str
    data: str


class ImageUrl(BaseModel):
    url: str

    def inline(self) -> InlineImage:
        found = _DATA_URL.fullmatch(self.url)
        if not found:
            raise UsageError("Send an image as a base64 data: URL. Perdure fetches no address for a request.")
        return InlineImage(media_type=found[1], data=found[2])


class ContentPart(BaseModel):
    type: Literal["text", "image_url"]
    text: str = ""
    image_url: ImageUrl | None = None


class RequestMessage(BaseModel):
    role: Literal["system", "developer", "user", "assistant"]
    content: str | list[ContentPart] | None = None

    @property
    def is_instruction(self) -> bool:
        return self.role in ("system", "developer")

    @property
    def text(self) -> str:
        if isinstance(self.content, list):
            return "\n".join(part.text for part in self.content if part.type == "text")
        return self.content or ""

    @property
    def images(self) -> list[InlineImage]:
        if isinstance(self.content, list):
            return [part.image_url.inline() for part in self.content if part.image_url]
        return []


class ResponseSchema(BaseModel):
    schema_: dict[str, Any] = Field({"type": "object"}, alias="schema")


class ResponseFormat(BaseModel):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: ResponseSchema = ResponseSchema()


class StreamOptions(BaseModel):
    include_usage: bool = False


class ChatCompletionRequest(BaseModel):
    """Other fields, such as temperature, are ignored: config.toml sets up the model."""

    model: str = Field("perdure", max_length=400)
    messages: list[RequestMessage] = Field(min_length=1, max_length=10_000)
    stream: bool | None = False
    stream_options: StreamOptions | None = None
    response_format: ResponseFormat | None = None
    n: Literal[1] | None = None
    tools: list[Any] | None = Field(None, description="Refused, unless empty: Perdure runs its own tools.")

    @property
    def instructions(self) -> str:
        return "\n\n".join(message.text for message in self.messages if message.is_instruction)

    @property
    def dialogue(self) -> list[RequestMessage]:
        return [message for message in self.messages if not message.is_instruction]

    @property
    def answer_schema(self) -> dict[str, Any] | None:
        if self.response_format is None or self.response_format.type == "text":
            return None
        return self.response_format.json_schema.schema_
