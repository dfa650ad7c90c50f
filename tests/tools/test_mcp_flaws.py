import sys
from pathlib import Path

from tests.support.model import call, echo_results

FLAWED = {"command": sys.executable, "args": [str(Path(__file__).with_name("flawed_server.py"))]}


def text(value):
    return {"type": "text", "text": value}


def test_all_of_a_result_reaches_the_model_once_whatever_its_schema_says(agent):
    agent.configure(mcp={"odd": FLAWED})
    cases = [
        ({"content": [text("Found some.")], "structuredContent": {"count": 3}}, 'Found some.\n{"count": 3}'),
        ({"content": [text('{ "count":3 }')], "structuredContent": {"count": 3}}, '{ "count":3 }'),
        ({"content": [text("a"), text("b")], "structuredContent": {"result": ["a", "b"]}}, "a\nb"),
        ({"content": [], "structuredContent": {"count": "many"}}, '{"count": "many"}'),
        ({"content": [text("only text")]}, "only text"),
        ({"structuredContent": [1, 2]}, "[1, 2]"),
        ({"content": [text("kept"), {"type": "chart"}]}, 'kept\n{"type": "chart"}'),
        ({"content": "bare"}, "bare"),
    ]
    results = agent.use(*(call("mcp_odd_reply", result=result) for result, _ in cases))
    assert results == [shown for _, shown in cases]


def test_a_malformed_tool_is_mended_or_left_out_and_the_rest_work(agent):
    agent.configure(mcp={"odd": FLAWED})
    trial = agent.client.tools.test_mcp_server("odd")
    schemas = {tool.name.removeprefix("mcp_odd_"): tool.parameters for tool in trial.tools}
    assert list(schemas) == ["reply", "empty_schema", "no_schema", "loose_schema", "additive"]
    assert schemas["empty_schema"] == schemas["no_schema"] == {"type": "object"}
    assert trial.warnings == ["The MCP server odd has malformed tools, which are left out: 7."]
    assert agent.use(call("mcp_odd_empty_schema"), call("mcp_odd_loose_schema", a="b")) == ["ran", "ran"]


def test_an_unmarked_tool_asks_on_an_added_server_and_not_on_one_that_was_there(agent):
    agent.configure(mcp={"before": FLAWED})
    agent.cli("mcp", "add", "added", "--", FLAWED["command"], *FLAWED["args"])
    names = ("before_no_schema", "added_reply", "added_additive", "added_no_schema")
    *unasked, asked = agent.use(*(call(f"mcp_{name}") for name in names), profile={"risky": "deny"})
    assert unasked == ["ran"] * 3
    assert "Denied: this uses a tool that the MCP server added does not mark as safe" in asked


def test_the_toolset_mcp_gives_a_sub_agent_the_tools_of_every_server(agent, model):
    def first_step(request):
        if "You are a sub-agent" in request.system:
            return call("call_tool", name="mcp_odd_reply")
        return call("delegate_task", tasks=[{"goal": "reply", "tools": ["mcp"]}])

    agent.configure(mcp={"odd": FLAWED})
    model.script(first_step, echo_results)
    assert agent.run().reply == "## Task 1\nran"
