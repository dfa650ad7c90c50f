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


class RequestFunctionCall(BaseModel):
    name: str
    arguments: str = Field("", description="JSON.")


class RequestToolCall(BaseModel):
    id: str
    function: RequestFunctionCall


class RequestMessage(BaseModel):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[ContentPart] | None = None
    tool_calls: list[RequestToolCall] | None = None
    tool_call_id: str | None = None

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


class ToolFunction(BaseModel):
    name: str
    description: str | None = None
    parameters: dict[str, Any] | None = Field(None, description="A JSON schema.")


class RequestTool(BaseModel):
    function: ToolFunction | None = Field(None, description="A tool that is not a function is ignored.")


class ChatCompletionRequest(BaseModel):
    """Other fields, such as temperature, are ignored: config.toml sets up the model."""

    model: str = Field("perdure", max_length=400)
    messages: list[RequestMessage] = Field(min_length=1, max_length=10_000)
    stream: bool | None = False
    stream_options: StreamOptions | None = None
    response_format: ResponseFormat | None = None
    n: Literal[1] | None = None
    tools: list[RequestTool] | None = Field(None, description="The model may call these as well as Perdure's own.")
    tool_choice: str | RequestTool | None = Field(None, description="auto, none, required, or one function.")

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

    @property
    def functions(self) -> list[ToolFunction]:
        """The client's tools that the model may call. A reply that must meet a schema has no place for a call."""
        if self.tool_choice == "none" or self.answer_schema:
            return []
        functions = [tool.function for tool in self.tools or [] if tool.function]
        if self._chosen_function:
            return [function for function in functions if function.name == self._chosen_function]
        return functions

    @property
    def requires_call(self) -> bool:
        return self.tool_choice == "required" or bool(self._chosen_function)

    @property
    def _chosen_function(self) -> str | None:
        if isinstance(self.tool_choice, RequestTool) and self.tool_choice.function:
            return self.tool_choice.function.name
        return None
