"""A server with grammars has the model write an answer's fields in the schema's order, which Postgres does not keep."""

from typing import Any


def in_required_order(schema: Any) -> Any:
    """The schema with each object's properties in the order of its `required` list, and then the others."""
    if isinstance(schema, list):
        return [in_required_order(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    ordered = {key: in_required_order(value) for key, value in schema.items()}
    properties = ordered.get("properties")
    required = ordered.get("required")
    if isinstance(properties, dict) and isinstance(required, list):
        first = {name: properties[name] for name in required if isinstance(name, str) and name in properties}
        ordered["properties"] = first | properties
    return ordered
