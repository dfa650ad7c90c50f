"""Finds tools, routes, activities and workflows, so that adding one takes one file."""

import importlib
import pkgutil
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")


def members(package: str, wanted: Callable[[Any], bool]) -> list[Any]:
    """The top-level objects of a package's modules that are `wanted`, once each, in the order of their modules."""
    found: dict[int, Any] = {}
    for entry in pkgutil.walk_packages(importlib.import_module(package).__path__, f"{package}."):
        if not entry.name.rpartition(".")[2].startswith("_"):
            found |= {id(item): item for item in vars(importlib.import_module(entry.name)).values() if wanted(item)}
    return list(found.values())


def instances(package: str, kind: type[T]) -> list[T]:
    return members(package, lambda item: isinstance(item, kind))
