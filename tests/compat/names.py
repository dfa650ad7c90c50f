"""Every public name, one a line. `python -m tests.compat.names` saves today's under the current version."""

import dataclasses
import inspect
import re
from pathlib import Path
from typing import Literal, get_args, get_origin

from pydantic import BaseModel
from temporalio import workflow

import perdure
from perdure import client, slash
from perdure.api import app as api
from perdure.cli.main import build_app
from perdure.client.resources.base import Resource, operation
from perdure.core import errors
from perdure.core.settings import Settings
from perdure.service import app as service
from perdure.tools import custom, registry
from perdure.workers import registered

FOLDER = Path(__file__).with_suffix("")


def parameters(label, function):
    """A parameter's position counts as well as its name, wherever a caller may rely on it."""
    yield label
    given = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    for position, each in enumerate(given, 1):
        if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD):
            yield f"{label} {position}:{each.name}"
        if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY):
            yield f"{label} {each.name}="
        if each.kind is each.VAR_KEYWORD:
            yield f"{label} **"


def resources(label, client):
    """A resource that can be called stands for the method that had its name."""
    for name, _ in inspect.getmembers(type(client), inspect.isdatadescriptor):
        resource = getattr(client, name)
        for method, declared in vars(type(resource)).items() if isinstance(resource, Resource) else ():
            if isinstance(declared, operation):
                yield from parameters(f"{label}.{name}.{method}".removesuffix(".__call__"), getattr(resource, method))


def python():
    for name in perdure.__all__:
        yield name
        if inspect.isclass(exported := getattr(perdure, name)):
            yield from parameters(name, exported)
            for method, function in inspect.getmembers(exported, inspect.isfunction):
                if not method.startswith("_"):
                    # SyncClient hands its arguments on to the Client's method of the same name.
                    passed_on = inspect.getclosurevars(function).nonlocals.get("method", function)
                    yield from parameters(f"{name}.{method}", passed_on)
            yield from resources(name, exported())
    for result in (client.Turn, client.Event):
        yield from (f"client.{result.__name__}.{field.name}" for field in dataclasses.fields(result))
    for name, kind in inspect.getmembers(errors, inspect.isclass):
        if issubclass(kind, errors.PerdureError):
            yield f"core.errors.{name} code:{kind.code}"
    yield from parameters("tools.custom.function_tool", custom.function_tool)


def commands(app=None, label="perdure"):
    app = app or build_app()
    yield label
    for argument in app.assemble_argument_collection() if app.default_command else ():
        if argument.index is not None:
            yield f"{label} {argument.index + 1}:{argument.field_info.name.upper()}"
        yield from (f"{label} {name}" for name in argument.names if name.startswith("-"))
    for name in app:
        if not name.startswith("-"):
            yield from commands(app[name], f"{label} {name}")


def fields(annotation, path=()):
    """The dotted names inside a type, and their fixed choices. A table whose keys the user chooses shows as `*`."""
    if inspect.isclass(annotation) and issubclass(annotation, BaseModel):
        for name, field in annotation.model_fields.items():
            inner = (*path, field.alias or name)
            yield ".".join(inner)
            yield from fields(field.annotation, inner)
    elif get_origin(annotation) is Literal:
        yield from (f"{'.'.join(path)}={choice}" for choice in get_args(annotation))
    else:
        chosen = ("*",) if get_origin(annotation) is dict else ()
        for each in get_args(annotation):
            yield from fields(each, (*path, *chosen, *backend_kind(each)))


def backend_kind(annotation):
    """Kinds of backend share keys, and one kind must not lose a key unnoticed because another has it."""
    is_backend = inspect.isclass(annotation) and annotation.__module__.endswith("settings.backends")
    return [f"({get_args(annotation.model_fields['kind'].annotation)[0]})"] if is_backend else []


def arguments(dependant):
    """The path's, the query's and the body, also those that a dependency takes."""
    for each in (*dependant.path_params, *dependant.query_params, *dependant.body_params):
        annotation = each.field_info.annotation
        yield each.name
        yield from fields(annotation, (each.name,))
    for dependency in dependant.dependencies:
        yield from arguments(dependency)


def service_routes():
    for router in service.ROUTERS:
        for each in router.routes:
            for method in each.methods:
                yield f"{method} {each.path}"
                yield from (f"{method} {each.path} {name}" for name in arguments(each.dependant))


def served_routes():
    for router in api.ROUTERS:
        for each in router.routes:
            yield from (f"{method} {each.path}" for method in each.methods - {"HEAD"})


def variables():
    package = Path(perdure.__file__).parent
    for folder in package.iterdir():
        for path in folder.rglob("*.py") if folder.is_dir() else [folder]:
            yield from re.findall(r'"(PERDURE_[A-Z_]+)"', path.read_text())


def properties(label, schema):
    for name, inner in schema.get("properties", {}).items():
        yield f"{label}{name}"
        yield from (f"{label}{name}={choice}" for choice in inner.get("enum", ()))
        yield from properties(f"{label}{name}.", inner.get("items", inner))


def tools():
    for name, tool in registry.built_in().items():
        yield from (name, f"{name} toolset:{tool.toolset}")
        yield from properties(f"{name} ", tool.parameters)


def workflows():
    for each in map(workflow._Definition.must_from_class, registered.WORKFLOWS):
        yield each.name
        yield from (f"{each.name} signal:{name}" for name in each.signals)


def current():
    kinds = {
        "python": python(),
        "command": commands(),
        "route": service_routes(),
        "serve": served_routes(),
        "setting": fields(Settings),
        "variable": variables(),
        "tool": tools(),
        "slash": (f"/{name}" for name in slash.commands()),
        "workflow": workflows(),
        "activity": (each.__name__ for each in registered.activities(runtime=None)),
    }
    return {f"{kind} {name}" for kind, names in kinds.items() for name in names}


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    (FOLDER / f"{perdure.__version__}.txt").write_text("".join(f"{line}\n" for line in sorted(current())))
