"""Tools and MCP servers, as they are listed."""

from typing import Annotated, Any

from pydantic import Field

from perdure.schemas.base import Name, Schema, StrictRequestBody
from perdure.schemas.submission import Image


class ToolInfo(Schema):
    name: str
    description: str
    parameters: dict[str, Any] = Field(description="A JSON schema.")
    toolset: str
    enabled: bool
    core: bool = Field(description="Whether it is sent with every request. The rest are found on demand.")


class McpTrial(Schema):
    name: str
    ok: bool
    error: str | None
    tools: list[ToolInfo]
    warnings: list[str] = Field([], description="What the server offers in a form that cannot be used.")


class McpPromptArgument(Schema):
    name: str
    description: str
    required: bool


class McpPrompt(Schema):
    server: str
    name: str
    description: str
    arguments: list[McpPromptArgument]

    @property
    def synopsis(self) -> str:
        """Its name and arguments, the optional ones in brackets."""
        arguments = [f"{each.name}=…" if each.required else f"[{each.name}=…]" for each in self.arguments]
        return " ".join([self.name, *arguments])


class McpPrompts(Schema):
    prompts: list[McpPrompt]
    problems: list[str] = Field(description="Why some servers could not be asked.")


class McpPromptRequest(StrictRequestBody):
    prompt: Name
    arguments: dict[Name, Annotated[str, Field(max_length=100_000)]] = Field({}, max_length=100)


class McpMessage(Schema):
    """A prompt with its arguments filled in, as one message."""

    text: str
    images: list[Image]
