"""The operations of an OpenAPI document, each with whole JSON schemas for what it takes and gives."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Operation:
    method: str
    path: str
    arguments: dict  # an object of the path's and the query's parameters, and `body`
    answers: dict  # by media type
    error: dict

    def __str__(self):
        return f"{self.method} {self.path}"


def inlined(node, schemas):
    if isinstance(node, list):
        return [inlined(each, schemas) for each in node]
    if not isinstance(node, dict):
        return node
    rest = {key: inlined(value, schemas) for key, value in node.items() if key != "$ref"}
    if "$ref" in node:
        return inlined(schemas[node["$ref"].rpartition("/")[2]], schemas) | rest
    return rest


def operations(document):
    paths = inlined(document["paths"], document["components"]["schemas"])
    for path, methods in paths.items():
        for method, operation in methods.items():
            parameters = [each for each in operation["parameters"] if each["in"] != "header"]
            properties = {each["name"]: each["schema"] for each in parameters}
            required = [each["name"] for each in parameters if each["required"]]
            if body := operation.get("requestBody"):
                properties["body"] = body["content"]["application/json"]["schema"]
                required.append("body")
            arguments = {"type": "object", "properties": properties, "required": required}
            responses = operation["responses"]
            answers = {kind: content.get("schema", {}) for kind, content in responses["200"]["content"].items()}
            error = responses["default"]["content"]["application/json"]["schema"]
            yield Operation(method.upper(), path, arguments, answers, error)
