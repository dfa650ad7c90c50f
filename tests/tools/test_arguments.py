import pytest

from perdure.tools import registry
from perdure.tools.arguments import refuse_unknown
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
