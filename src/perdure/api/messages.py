"""A chat completions request, and what it means to Perdure."""

import re
from typing import Any, Literal

from pydantic import BaseModel, Field

from perdure.core.errors import UsageError

_DATA_URL = re.compile(r"data:(image/[\w.+-]+);base64,(.*)", re.S)


class ImageUrl(BaseModel):
    url: str


class Part(BaseModel):
    type: Literal["text", "image_url"]
    text: str = ""
    image_url: ImageUrl | None = None


class Message(BaseModel):
    role: Literal["system", "developer", "user", "assistant"]
    content: str | list[Part] | None = None

    @property
    def text(self) -> str:
        if isinstance(self.content, list):
            return "\n".join(part.text for part in self.content if part.type == "text")
        return self.content or ""

    @property
    def images(self) -> list[dict[str, str]]:
        found = []
        for part in self.content if isinstance(self.content, list) else []:
            if part.image_url:
                if not (inline := _DATA_URL.fullmatch(part.image_url.url)):
                    raise UsageError("Send an image as a base64 data: URL. Perdure fetches no address for a request.")
                found.append({"media_type": inline[1], "data": inline[2]})
        return found


class JsonSchema(BaseModel):
    schema_: dict[str, Any] = Field({"type": "object"}, alias="schema")


class ResponseFormat(BaseModel):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: JsonSchema = JsonSchema()


class StreamOptions(BaseModel):
    include_usage: bool = False


class CompletionRequest(BaseModel):
    """Other fields, such as temperature, are ignored: config.toml sets up the model."""

    model: str = Field("perdure", max_length=400)
    messages: list[Message] = Field(min_length=1, max_length=10_000)
    stream: bool | None = False
    stream_options: StreamOptions | None = None
    response_format: ResponseFormat | None = None
    n: Literal[1] | None = None
    tools: list[Any] | None = Field(None, description="Refused, unless empty: Perdure runs its own tools.")

    @property
    def instructions(self) -> str:
        return "\n\n".join(each.text for each in self.messages if each.role in ("system", "developer"))

    @property
    def answer_schema(self) -> dict[str, Any] | None:
        wanted = self.response_format
        return wanted.json_schema.schema_ if wanted and wanted.type != "text" else None

    def conversation(self) -> list[dict[str, Any]]:
        """What was said, ending with the user's new message."""
        if self.tools:
            raise UsageError("Perdure runs its own tools, and cannot call the client's. Leave `tools` out.")
        said = [each for each in self.messages if each.role in ("user", "assistant")]
        if not said or said[-1].role != "user" or not (said[-1].text.strip() or said[-1].images):
            raise UsageError("The last message must be the user's, and not empty.")
        return [{"role": each.role, "content": each.text, "images": each.images} for each in said]
