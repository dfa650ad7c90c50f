import json
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field

from perdure.tools import registry, string_values
from perdure.tools.arguments import refuse_unknown
from perdure.tools.custom import function_tool
from perdure.tools.tool import ToolError
from tests.support.model import call, sh

TOOLS = registry.built_in()


@pytest.mark.parametrize("name", TOOLS)
def test_every_built_in_tool_refuses_an_unknown_argument(name):
    with pytest.raises(ToolError, match=f"Unknown argument 'dry_run' for {name}"):
        refuse_unknown(TOOLS[name], {"dry_run": False})


def test_free_form_values_and_nulls_are_not_unknown(agent):
    schema = {"type": "object", "properties": {"anything": {}}}
    refuse_unknown(TOOLS["delegate_task"], {"tasks": [{"goal": "g", "answer_schema": schema}]})
    refuse_unknown(TOOLS["http_request"], {"url": "u", "headers": {"X-Any": "1"}, "body": [{"any": 1}]})
    assert agent.tool("terminal", command="echo ran", cwd=None) == "ran\n"


def test_an_unknown_argument_gets_the_near_match_and_nothing_runs(agent):
    top, task, item, wrapped, wrapper, scripted = agent.use(
        sh("touch ran", work_dir="sub"),
        call("delegate_task", tasks=[{"goal": "a"}, {"goal": "b", "toolsets": ["web"]}]),
        call("todo", todos=[{"content": "a", "state": "completed"}]),
        call("call_tool", name="terminal", arguments={"command": "touch ran", "timeout_ms": 5}),
        call("call_tool", name="terminal", arguments={"command": "touch ran"}, workdir="sub"),
        call("execute_code", code="import perdure_tools as t\nt.write_file('ran', 'x', append=True)"),
    )
    assert top == (
        "Error: Unknown argument 'work_dir' for terminal; did you mean 'workdir'? "
        "It takes command, timeout, background, workdir, pty, outside. Nothing was done."
    )
    assert "'toolsets' for delegate_task.tasks[1]; did you mean 'tools'?" in task
    assert "'state' for todo.todos[0]; did you mean 'status'?" in item
    assert "did you mean 'timeout'?" in wrapped
    assert "'workdir' for call_tool" in wrapper
    assert "Unknown argument 'append'" in scripted
    assert not list(agent.workspace.iterdir())
    assert len(agent.sql("SELECT id FROM turns WHERE owner = %s", agent.owner)) == 1


def undescribed(schema, place):
    for name, child in schema.get("properties", {}).items():
        if not child.get("description"):
            yield f"{place}.{name}"
        yield from undescribed(child, f"{place}.{name}")
    for child in [*schema.get("anyOf", []), *filter(None, [schema.get("items")])]:
        yield from undescribed(child, place)


@pytest.mark.parametrize("name", TOOLS)
def test_every_argument_of_a_built_in_tool_is_described(name):
    assert list(undescribed(TOOLS[name].parameters, name)) == []


@pytest.mark.parametrize(
    ("name", "given", "expected"),
    [
        ("todo", {"todos": '[{"id": "1"}]', "merge": "True"}, {"todos": [{"id": "1"}], "merge": True}),
        ("delegate_task", {"tasks": ['{"tools": "[\\"web\\"]"}']}, {"tasks": [{"tools": ["web"]}]}),
        ("read_file", {"path": "12", "offset": "12", "limit": "null"}, {"path": "12", "offset": 12, "limit": None}),
        ("write_file", {"path": "null", "content": '{"a": 1}'}, None),
        ("http_request", {"body": "[1]", "headers": '{"a": "1"}'}, {"body": "[1]", "headers": {"a": "1"}}),
        ("sqlite_query", {"parameters": '["007", 7]'}, {"parameters": ["007", 7]}),
        ("skill_run", {"arguments": ["true", "[1]"]}, None),
        ("web_extract", {"urls": "https://a.example"}, None),
        ("todo", {"todos": "[" * 5000, "merge": "[]"}, None),
    ],
)
def test_a_string_is_parsed_only_where_no_text_is_taken(name, given, expected):
    assert string_values.parsed(TOOLS[name].parameters, given) == (expected or given)


def test_strings_are_parsed_through_the_references_and_unions_of_a_servers_schema():
    node = {"type": "object", "properties": {"n": {"type": ["integer", "null"]}, "next": {"$ref": "#/$defs/node"}}}
    properties = {"tree": {"anyOf": [{"$ref": "#/$defs/node"}, {"type": "null"}]}, "loop": {"$ref": "#/$defs/loop"}}
    schema = {"properties": properties, "$defs": {"node": node, "loop": {"$ref": "#/$defs/loop"}}}
    given = {"tree": '{"next": {"n": "2"}}', "loop": "1", "other": "1"}
    assert string_values.parsed(schema, given) == {"tree": {"next": {"n": 2}}, "loop": "1", "other": "1"}


def test_a_call_whose_values_are_strings_runs_and_is_still_checked(agent):
    listed, _, unknown, broken = agent.use(
        call("todo", todos='[{"content": "42"}]'),
        call("call_tool", name="write_file", arguments='{"path": "a", "content": "[1,  2]"}'),
        call("todo", todos='[{"state": "completed"}]'),
        call("call_tool", name="current_time", arguments='{"timezone": '),
    )
    assert listed == "1. [pending] 42"
    assert (agent.workspace / "a").read_text() == "[1,  2]"
    assert "Unknown argument 'state'" in unknown
    assert "arguments: Input should be a valid dictionary" in broken


class Leaf(BaseModel):
    kind: Literal["leaf"]


class Branch(BaseModel):
    kind: Literal["branch"]
    branches: list["Branch"] = []


def test_the_schema_of_a_users_tool_refers_to_nothing_that_it_lacks():
    def plant(
        named: dict[str, Leaf], pair: tuple[Leaf, int], tree: Annotated[Leaf | Branch, Field(discriminator="kind")]
    ):
        pass

    schema = function_tool(plant).parameters
    named, pair, tree = schema["properties"].values()
    leaf, branch = tree["oneOf"]
    assert named["additionalProperties"] == pair["prefixItems"][0] == leaf
    assert branch["properties"]["branches"]["items"] == {"type": "object"}
    assert "$defs" not in json.dumps(schema)
