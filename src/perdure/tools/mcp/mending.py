"""The SDK refuses a whole answer for one flaw in it. This keeps what can be used."""

import json
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from perdure.core.text import one_line
from perdure.tools.string_values import as_list

if TYPE_CHECKING:
    from mcp import ClientSession
    from mcp.client import MCPMessage, SendNext

Json = dict[str, Any]


class Mender:
    """Middleware for the SDK's client."""

    def __init__(self) -> None:
        self.left_out: list[str] = []  # the names of tools that could not be mended

    async def __call__(self, message: "MCPMessage[ClientSession]", send: "SendNext") -> Json:
        from mcp_types.methods import validate_server_result

        answer = await send(message)
        if message.method not in ("tools/list", "tools/call"):
            return answer

        def fits(**changes: Any) -> bool:
            try:
                validate_server_result(message.method, message.context.protocol_version or "", answer | changes)
            except ValidationError:
                return False
            return True

        if message.method == "tools/call":
            if answer.get("resultType") == "input_required" or fits():
                return answer
            structured = answer.get("structuredContent")
            answer = _without(answer, "structuredContent")
            answer["isError"] = bool(answer.get("isError"))
            blocks = [each if fits(content=[each]) else _as_text(each) for each in as_list(answer.get("content"))]
            return answer | {"content": blocks if structured is None else [*blocks, _as_text(structured)]}

        tools = [_with_schema(each) for each in as_list(answer.get("tools")) if isinstance(each, dict)]
        if fits(tools=tools):
            return answer | {"tools": tools}
        kept = []
        for tool in tools:
            if usable := next((each for each in (tool, _bare(tool)) if fits(tools=[each])), None):
                kept.append(usable)
            else:
                self.left_out.append(one_line(str(tool.get("name", "one with no name"))))
        return answer | {"tools": kept}


def _without(table: Json, name: str) -> Json:
    return {key: value for key, value in table.items() if key != name}


def _as_text(value: Any) -> Json:
    return {"type": "text", "text": value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}


def _with_schema(tool: Json) -> Json:
    """Arguments are always an object. The output schema is dropped, since results are not held to it."""
    schema = tool.get("inputSchema")
    schema = schema if isinstance(schema, dict) else {}
    stated = {key: value for key, value in schema.items() if value is not None}
    return _without(tool, "outputSchema") | {"inputSchema": stated | {"type": "object"}}


def _bare(tool: Json) -> Json:
    """Only what a call needs. Of its marks, only a warning is believed."""
    schema = tool["inputSchema"]
    properties = schema.get("properties")
    properties = properties if isinstance(properties, dict) else {}
    schema = schema | {
        "properties": {name: each if isinstance(each, dict) else {} for name, each in properties.items()},
        "required": [name for name in as_list(schema.get("required")) if isinstance(name, str)],
    }
    bare = {"name": tool.get("name"), "description": str(tool.get("description") or ""), "inputSchema": schema}
    marks = tool.get("annotations")
    if isinstance(marks, dict) and marks.get("destructiveHint"):
        bare["annotations"] = {"destructiveHint": True}
    return bare
