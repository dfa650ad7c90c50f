"""The worker's lists are written by hand, so they are held to the contract and to the source."""

import importlib
import pkgutil
from typing import get_type_hints

import pytest

from perdure import slash, tools, workflows
from perdure.slash.command import Command
from perdure.slash.table import COMMANDS
from perdure.tools.table import TOOLS
from perdure.tools.tool import Tool
from perdure.workers import registered
from perdure.workflows import contract


def declared_in(package, is_wanted):
    found = pkgutil.walk_packages(package.__path__, f"{package.__name__}.")
    modules = [importlib.import_module(each.name) for each in found if "._" not in each.name]
    return {id(item): item for module in modules for item in vars(module).values() if is_wanted(item)}


def test_each_activity_has_the_name_and_types_of_the_contract():
    promised = {
        each.name: [each.request, each.result]
        for each in vars(contract).values()
        if isinstance(each, contract.Activity)
    }
    defined = {each.__name__: list(get_type_hints(each).values()) for each in registered.activities(runtime=None)}
    del defined["run_named_call"]  # it stands for run_tool, under any name
    assert defined == promised


@pytest.mark.parametrize(
    ("package", "is_wanted", "listed"),
    [
        (workflows, lambda item: hasattr(item, "__temporal_workflow_definition"), registered.WORKFLOWS),
        (tools, lambda item: isinstance(item, Tool), TOOLS),
        (slash, lambda item: isinstance(item, Command), COMMANDS),
    ],
    ids=["workflows", "tools", "slash commands"],
)
def test_nothing_that_is_declared_is_missing_from_its_list(package, is_wanted, listed):
    declared = declared_in(package, is_wanted)
    assert [item for key, item in declared.items() if key not in map(id, listed)] == []
    assert len(listed) == len(declared)
