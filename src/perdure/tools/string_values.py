"""Models often send a list, an object, a number or a boolean as a string. The schema tells which strings those are."""

import json
from typing import Any

from perdure.core.errors import LimitError
from perdure.core.text import MAX_NESTING, storable_json

Schema = dict[str, Any]

_KINDS: dict[type, set[str]] = {
    dict: {"object"},
    list: {"array"},
    bool: {"boolean"},
    int: {"integer", "number"},
    float: {"integer", "number"},
}
_MOST_OPTIONS = 200  # a server's schema may refer to itself


def parsed(schema: Schema, value: Any) -> Any:
    """The value, with each string parsed that stands where the schema takes no text. What does not fit is kept."""
    return _parsed([schema], value, schema, 0)


def _parsed(schemas: list[Any], value: Any, root: Schema, depth: int) -> Any:
    options = _options(schemas, root)
    if not options or depth > MAX_NESTING:
        return value
    if isinstance(value, str):
        value = _from_text(value, options)
    if isinstance(value, list):
        items = [option.get("items") for option in options]
        return [_parsed(items, item, root, depth + 1) for item in value]
    if isinstance(value, dict):
        return {name: _parsed(_for_key(options, name), item, root, depth + 1) for name, item in value.items()}
    return value


def _options(schemas: list[Any], root: Schema) -> list[Schema]:
    """Each form that a value may have, with references and unions followed. None if there are too many."""
    waiting = list(schemas)
    options: list[Schema] = []
    for _ in range(_MOST_OPTIONS):
        if not waiting:
            return options
        schema = waiting.pop()
        if not isinstance(schema, dict):
            continue
        members = [each for key in ("anyOf", "oneOf", "allOf") for each in as_list(schema.get(key))]
        if isinstance(schema.get("$ref"), str):
            members.append(_referred_to(schema["$ref"], root))
        waiting += members
        if not members or "type" in schema:
            options.append(schema)
    return []


def _referred_to(reference: str, root: Schema) -> Any:
    found: Any = root
    for name in reference.split("/")[1:]:
        found = found.get(name, {}) if isinstance(found, dict) else {}
    return found


def _for_key(options: list[Schema], name: str) -> list[Any]:
    schemas = []
    for option in options:
        properties = option.get("properties")
        if isinstance(properties, dict) and name in properties:
            schemas.append(properties[name])
        else:
            schemas.append(option.get("additionalProperties"))
    return schemas


def _from_text(text: str, options: list[Schema]) -> Any:
    kinds = {str(kind) for option in options for kind in as_list(option.get("type", "string"))}
    if "string" in kinds:
        return text
    if "boolean" in kinds and text.strip().lower() in ("true", "false"):
        return text.strip().lower() == "true"
    if text.strip() == "null":
        return None
    try:
        value = storable_json(json.loads(text, strict=False))
    except (ValueError, RecursionError, LimitError):
        return text
    return value if kinds & _KINDS.get(type(value), set()) else text


def as_list(value: Any) -> list[Any]:
    if value is None:
        return []
    return value if isinstance(value, list) else [value]
