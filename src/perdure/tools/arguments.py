"""Holds a call's arguments to its tool's schema."""

from typing import Any

from perdure.core.settings.section import nearest
from perdure.core.text import one_line
from perdure.store.calls import ToolCall
from perdure.tools import string_values
from perdure.tools.tool import Tool, ToolError


def with_strings_parsed(tool: Tool, call: ToolCall) -> ToolCall:
    return call.model_copy(update={"arguments": string_values.parsed(tool.parameters, call.arguments)})


def refuse_unknown(tool: Tool, arguments: dict[str, Any]) -> None:
    """Ignoring an argument that a built-in tool does not have would run another call than the one meant."""
    _check(tool.parameters, arguments, tool.name)


def _check(schema: dict[str, Any], value: object, place: str) -> None:
    """An object whose schema names no properties, such as HTTP headers, may have any keys."""
    if isinstance(value, list) and "items" in schema:
        for index, item in enumerate(value):
            _check(schema["items"], item, f"{place}[{index}]")
    if isinstance(value, dict) and "properties" in schema:
        known = schema["properties"]
        for name, item in value.items():
            if name in known:
                _check(known[name], item, f"{place}.{name}")
            elif item is not None:  # null stands for an argument that is left out
                raise ToolError(_refusal(one_line(name), place, list(known)))


def _refusal(name: str, place: str, known: list[str]) -> str:
    near = nearest(name, known)
    hint = f"; did you mean {near!r}?" if near else "."
    return f"Unknown argument {name!r} for {place}{hint} It takes {', '.join(known) or 'none'}. Nothing was done."
