"""A tool is a typed function. Its signature is its schema, and its docstring is what the model reads."""

import inspect
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar, get_args, get_origin, get_type_hints

from pydantic import BaseModel, Field, ValidationError, create_model

from perdure.core.errors import PerdureError
from perdure.core.settings import describe
from perdure.workflows.contract import CallOutcome

if TYPE_CHECKING:
    from perdure.store.turn_records import TurnRecord
    from perdure.tools.context import ToolContext

# What a retry may do. "read": changes nothing, so it runs in parallel and can be repeated. "resume": changes things,
# but can be interrupted at any point and run again, since it attaches or writes under the call's id. "once": cannot be
# repeated; it calls `ToolContext.begin_once` just before it acts.
Effect = Literal["read", "resume", "once"]
Model = TypeVar("Model", bound=BaseModel)

# llama.cpp cannot make a grammar of a much longer one, and then binds none of the calls. The limit is still checked.
_LONGEST_STATED_LIMIT = 1000


class ToolError(PerdureError):
    """The call failed in a way that the model is told about."""

    code = "tool"


class Suspended(Exception):
    """Raised by a tool to hand the workflow a request. The tool runs again, from its start, when that is over."""

    def __init__(self, outcome: CallOutcome) -> None:
        self.outcome = outcome


@dataclass(frozen=True)
class Result:
    text: str
    ok: bool = True
    details: dict[str, Any] = field(default_factory=dict)  # for clients and for learning, such as exit_code or diff
    images: list[dict[str, str]] = field(default_factory=list)  # {media_type, data}
    limit: int | None = None  # characters shown to the model, if not the usual share of its context


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    parameters: dict[str, Any]
    run: Callable[["ToolContext", dict[str, Any]], Awaitable[str | Result]]
    toolset: str
    effect: Effect
    core: bool = False  # sent with every request; the rest are found on demand
    lean: str = ""  # a few words for small models, which get only these tools and their required arguments
    sandbox: bool = False  # runs where the session's sandbox is
    parallel: bool = False  # may run beside others although it is not a "read"
    slow: bool = False  # never worth beginning in a local activity, which interrupts it after a moment
    untrusted: bool = False  # its results come from the web or another outside source
    timeout: float | None = 120
    available: Callable[["TurnRecord"], bool] = lambda _: True

    def schema(self, lean: bool = False) -> dict[str, Any]:
        parameters = self.parameters
        if lean:
            needed = parameters.get("required", [])
            kept = {n: {k: v for k, v in parameters["properties"][n].items() if k != "description"} for n in needed}
            parameters = {"type": "object", "properties": kept, "required": needed}
        function = {"name": self.name, "description": self.lean if lean else self.description, "parameters": parameters}
        return {"type": "function", "function": function}


def tool(toolset: str, effect: Effect, **traits: Any) -> Callable[[Callable[..., Awaitable[str | Result]]], Tool]:
    """Declare `async def name(ctx, ...)` as a tool. Describe an argument with `Annotated[type, "text"]`."""

    def declare(function: Callable[..., Awaitable[str | Result]]) -> Tool:
        model = arguments_model(function, skip=1)

        async def run(ctx: "ToolContext", arguments: dict[str, Any]) -> str | Result:
            return await function(ctx, **validated(model, arguments))

        description = " ".join((function.__doc__ or "").split())
        return Tool(function.__name__, description, json_schema(model), run, toolset, effect, **traits)

    return declare


def arguments_model(function: Callable[..., Any], skip: int = 0) -> type[BaseModel]:
    hints = get_type_hints(function, include_extras=True)
    fields: dict[str, Any] = {}
    for name, parameter in list(inspect.signature(function).parameters.items())[skip:]:
        hint = hints.get(name, Any)
        notes = [note for note in get_args(hint)[1:] if isinstance(note, str)] if get_origin(hint) is Annotated else []
        default = ... if parameter.default is inspect.Parameter.empty else parameter.default
        # The alias lets an argument be called `schema` or `json`, which pydantic keeps for itself.
        fields[f"{name}_"] = (hint, Field(default, alias=name, description=notes[0] if notes else None))
    return create_model(function.__name__, **fields)


def validated_as(model: type[Model], arguments: dict[str, Any]) -> Model:
    try:
        # Models often send null for an argument that they mean to leave out.
        return model.model_validate({name: value for name, value in arguments.items() if value is not None})
    except ValidationError as error:
        raise ToolError(f"Invalid arguments: {describe(error)}.") from error


def validated(model: type[BaseModel], arguments: dict[str, Any]) -> dict[str, Any]:
    return {name[:-1]: value for name, value in validated_as(model, arguments)}


def json_schema(model: type[BaseModel]) -> dict[str, Any]:
    """The schema with nothing that costs tokens and tells the model nothing: no titles, references or nulls."""
    whole = model.model_json_schema()
    definitions = whole.pop("$defs", {})
    return _tidied(whole, definitions)


def _tidied(node: dict[str, Any], definitions: dict[str, Any]) -> dict[str, Any]:
    if "$ref" in node:
        name = node["$ref"].rpartition("/")[2]
        node = definitions.get(name, {"type": "object"}) | node
        # Where a model holds itself, it is just an object.
        definitions = {other: each for other, each in definitions.items() if other != name}

    options = [option for option in node.get("anyOf", []) if option != {"type": "null"}]
    node = {key: value for key, value in node.items() if key not in ("title", "$ref", "anyOf", "discriminator")}
    if len(options) == 1:
        return _tidied(options[0] | node, definitions)
    if options:
        node["anyOf"] = options

    if not node.get("default"):
        node.pop("default", None)
    if node.get("additionalProperties") is True:
        del node["additionalProperties"]
    if node.get("maxLength", 0) > _LONGEST_STATED_LIMIT:
        del node["maxLength"]

    for key, value in node.items():
        if key in ("properties", "patternProperties"):
            node[key] = {field_name: _tidied(each, definitions) for field_name, each in value.items()}
        elif key in ("anyOf", "oneOf", "allOf", "prefixItems"):
            node[key] = [_tidied(each, definitions) for each in value]
        elif key in ("items", "additionalProperties", "propertyNames") and isinstance(value, dict):
            node[key] = _tidied(value, definitions)
    return node
