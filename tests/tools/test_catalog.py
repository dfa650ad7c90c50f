import json
import re
import shutil
from pathlib import Path

import pytest

from perdure.tools import registry
from tests.support.model import call

OWN = '''
from perdure.tools.custom import function_tool

@function_tool(read_only=True)
def double(n: int) -> dict:
    """Double a number."""
    return {"result": n * 2}

@function_tool(risky=True)
async def launch() -> str:
    return "launched"
'''


@pytest.fixture
def folder(agent):
    yield agent.home.folder("tools")
    shutil.rmtree(agent.home.path / "tools")


def test_a_tool_is_found_and_called_without_changing_the_small_fixed_request(agent, model):
    found, told = agent.use(
        call("find_tools", query="time zone"),
        call("call_tool", name="current_time", arguments={"timezone": "UTC"}),
    )
    assert json.loads(found.splitlines()[0])["name"] == "current_time" and "(UTC)" in told
    first, last = model.requests[0], model.requests[-1]
    assert first.size < 12_400 and "current_time" not in first.tools
    assert (first["tools"], first.system) == (last["tools"], last.system)


def test_there_are_forty_tools_and_a_test_calls_each():
    sources = "".join(path.read_text() for path in Path(__file__).parents[1].rglob("*.py"))
    called = set(re.findall(r'(?:\b(?:call|tool)\(|[(\[ ]\()\s*"(\w+)"', sources))
    assert len(registry.built_in()) >= 40
    assert set(registry.built_in()) - called == set()


def test_a_script_reaches_the_tools_of_other_features(agent):
    (skill := agent.workspace / "brew").mkdir()
    (skill / "SKILL.md").write_text("---\nname: brew\ndescription: Make tea.\n---\nSteep for three minutes.\n")
    agent.client.request("POST", "/v1/skills/install", {"source": str(skill)})
    code = "from perdure_tools import skill_view\nprint(skill_view('brew'))"
    listed, viewed, printed = agent.use(
        call("skills_list"), call("skill_view", name="brew"), call("execute_code", code=code)
    )
    assert "Make tea." in listed and "three minutes" in viewed and "three minutes" in printed


def test_tools_are_switched_by_name_or_toolset(agent):
    agent.cli("tools", "disable", "system")
    assert "not allowed" in agent.tool("current_time")
    agent.cli("tools", "enable", "current_time")
    assert {each["name"] for each in agent.json("tools") if not each["enabled"]} == {
        "environment_info",
        "list_processes",
    }
    assert "(UTC)" in agent.tool("current_time", timezone="UTC")
    assert "did you mean 'git'" in agent.cli("tools", "disable", "gitt", code=2).stderr


def test_a_file_in_the_home_adds_tools_and_a_broken_one_harms_no_other(agent, folder):
    (folder / "own.py").write_text(OWN)
    (folder / "broken.py").write_text("import os\nraise SystemExit('oops')")
    steps = (call("double", n=4), call("double", n="x"), call("launch"), call("find_tools", query="double"))
    doubled, invalid, risky, found = agent.use(*steps, profile={"risky": "deny"})
    assert doubled == '{"result": 8}' and "Invalid arguments" in invalid and "Denied" in risky
    assert "Double a number." in found and "broken.py, line 2: SystemExit: oops" in found
    (folder / "own.py").write_text(OWN.replace("n * 2", "n * 3"), encoding="utf-16")
    assert agent.use(call("double", n=4), call("launch"), yes=True) == ['{"result": 12}', "launched"]


def test_a_package_adds_tools_through_its_entry_point(fresh, tmp_path):
    (tmp_path / "extra_tools.py").write_text(OWN)
    (record := tmp_path / "extra_tools-1.dist-info").mkdir()
    (record / "METADATA").write_text("Name: extra-tools\nVersion: 1\n")
    (record / "entry_points.txt").write_text("[perdure.tools]\nextra = extra_tools\n")
    listed = fresh.json("tools", env={"PYTHONPATH": str(tmp_path)})
    assert [each["name"] for each in listed if each["toolset"] == "custom"] == ["double", "launch"]
    assert fresh.tool("double", n=4) == '{"result": 8}'
