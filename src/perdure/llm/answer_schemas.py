"""The JSON schema that a turn's answer must meet: whether it can be used, and whether an answer meets it."""

import json

import jsonschema
from jsonschema.validators import validator_for
from referencing import Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012, EMPTY_REGISTRY, SchemaResource

from perdure.core.errors import UsageError
from perdure.core.text import one_line
from perdure.llm.types import JsonSchema

_META_SCHEMAS = ("http://json-schema.org/", "https://json-schema.org/")  # the validator has these built in


def require_valid(schema: JsonSchema) -> None:
    if not isinstance(schema.get("$schema", ""), str):
        raise UsageError("answer_schema is not a JSON schema: $schema must be an address.")
    try:
        validator_for(schema, jsonschema.Draft202012Validator).check_schema(schema)
    except jsonschema.SchemaError as error:
        cause = one_line(error.message, 300)
        raise UsageError(f"answer_schema is not a JSON schema: at {error.json_path}, {cause}.") from None
    if reference := _dangling_reference(schema):
        raise UsageError(f"answer_schema refers to {one_line(reference, 300)}, which is not a schema within it.")


def mismatch(answer: str, schema: JsonSchema) -> str:
    """Why an answer does not meet the schema, or nothing. Raises UsageError if the schema is at fault."""
    require_valid(schema)
    try:
        # The empty registry keeps a `$ref` from being fetched.
        jsonschema.validate(json.loads(answer), schema, registry=EMPTY_REGISTRY)
    except (ValueError, RecursionError, jsonschema.ValidationError) as error:
        return f"The answer does not meet its schema: {getattr(error, 'message', str(error))[:500]}"
    return ""


def _dangling_reference(schema: JsonSchema) -> str:
    """The validator follows a `$ref` only once an answer reaches it."""
    root: SchemaResource = Resource.from_contents(schema, default_specification=DRAFT202012)
    waiting = [(root, EMPTY_REGISTRY.resolver_with_root(root))]
    while waiting:
        resource, resolver = waiting.pop()
        if not isinstance(resource.contents, dict):
            continue
        waiting += [(part, resolver.in_subresource(part)) for part in resource.subresources()]
        reference = resource.contents.get("$ref")
        if not isinstance(reference, str) or reference.startswith(_META_SCHEMAS):
            continue
        try:
            target = resolver.lookup(reference).contents
        except (Unresolvable, ValueError, TypeError):  # the last two for a path through a list or a number
            return reference
        if not isinstance(target, dict | bool):
            return reference
    return ""
