"""Refuses arguments that a built-in tool does not have. Ignoring one would run another call than the one meant."""

from typing import Any

from perdure.core.settings.section import nearest
from perdure.core.text import one_line
from perdure.tools.tool import Tool, ToolError


def refuse_unknown(tool: Tool, arguments: dict[str, Any]) -> None:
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
