"""One OpenAPI document for the server's own routes and the control service's."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any, TypeAlias

from fastapi import FastAPI
from pydantic.json_schema import models_json_schema

from perdure.api.answers import ChatCompletionChunk

Document: TypeAlias = dict[str, Any]

_SCHEMAS = "#/components/schemas/"
STREAMED_COMPLETION: Document = {
    "description": "The completion. With `stream`, each event's data is a chunk or an error, and the last is `[DONE]`.",
    "content": {"text/event-stream": {"schema": {"$ref": _SCHEMAS + ChatCompletionChunk.__name__}}},
}


def own_document(app: FastAPI) -> Document:
    """FastAPI knows one model for each answer, so the schemas of a stream are added here."""
    document = deepcopy(app.openapi())
    _, streamed = models_json_schema([(ChatCompletionChunk, "serialization")], ref_template=_SCHEMAS + "{model}")
    components = document["components"]
    components["schemas"] = streamed["$defs"] | components["schemas"]
    return document


def merged(service: Document, own: Document) -> Document:
    """Where both have a path, the server's is the one that answers. Where both have a schema, its own is renamed."""
    service_schemas = service["components"]["schemas"]
    own_schemas = own["components"]["schemas"]
    names = _free_names(own_schemas, service_schemas)
    schemas = {names[name]: _renamed(schema, names) for name, schema in own_schemas.items()}
    return service | {
        "paths": service["paths"] | _renamed(own["paths"], names),
        "components": service["components"] | {"schemas": service_schemas | schemas},
    }


def _free_names(own: Document, service: Document) -> dict[str, str]:
    taken = {*own, *service}
    names = {name: name for name in own}
    for name in sorted(own.keys() & service.keys()):
        while names[name] in taken:
            names[name] = f"Serve{names[name]}"
        taken.add(names[name])
    return names


def _renamed(node: Any, names: Mapping[str, str]) -> Any:
    """A copy of a part of a document, whose references use the new names."""
    if isinstance(node, dict):
        return {key: _renamed(value, names) for key, value in node.items()}
    if isinstance(node, list):
        return [_renamed(value, names) for value in node]
    if isinstance(node, str) and node.startswith(_SCHEMAS):
        return _SCHEMAS + names[node.removeprefix(_SCHEMAS)]
    return node
