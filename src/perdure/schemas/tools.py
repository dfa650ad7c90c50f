"""Tools and MCP servers, as they are listed."""

from typing import Any

from pydantic import Field

from perdure.schemas.base import Schema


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
