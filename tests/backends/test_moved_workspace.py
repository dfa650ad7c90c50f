"""The user renames or removes the project's folder under the agent."""

import psutil
import pytest

from perdure.infra.service import is_alive
from tests.support.model import call, echo_results, sh
from tests.support.stack import until

SLEEPER = "echo $$ > p; mv p pid; sleep 300"


def sleeper_in(folder):
    until((folder / "pid").exists)
    return psutil.Process(int((folder / "pid").read_text()))


def test_a_stop_kills_the_command_and_a_later_turn_makes_the_folder_again(agent, model, tmp_path):
    model.script(sh(SLEEPER), echo_results)
    turn = agent.submit()
    process = sleeper_in(agent.workspace)
    agent.workspace.rename(tmp_path / "renamed")
    agent.client.stop(turn.turn)
    assert agent.wait(turn).status == "cancelled"
    until(lambda: not is_alive(process))

    (tmp_path / "bystander").touch()
    removed, listed, _, here = agent.use(
        sh("rm -f bystander pid"), call("list_tree"), sh(f"mkdir {agent.workspace}"), sh("pwd"), session=turn.session
    )
    assert f"The workspace {agent.workspace} no longer exists" in removed
    assert "moved or removed" in listed
    assert here == f"{agent.workspace}\n"
    assert (tmp_path / "bystander").exists() and (tmp_path / "renamed/pid").exists()


def test_writing_a_file_makes_the_folder_again(agent):
    session = agent.run().session
    agent.workspace.rmdir()
    agent.use(call("write_file", path="notes", content="back"), session=session)
    assert (agent.workspace / "notes").read_text() == "back"


def test_a_background_command_can_still_be_killed(agent, tmp_path):
    [started] = agent.use(sh(SLEEPER, background=True))
    [row] = agent.sql("SELECT id, session_id FROM commands WHERE owner = %s", agent.owner)
    process = sleeper_in(agent.workspace)
    agent.workspace.rename(tmp_path / "renamed")
    [killed] = agent.use(call("process", action="kill", session_id=row["id"]), session=row["session_id"])
    assert row["id"] in started and "No longer running" in killed
    until(lambda: not is_alive(process))


def test_a_script_goes_on_calling_tools(agent, tmp_path):
    code = f"""
import os, perdure_tools
os.rename({str(agent.workspace)!r}, {str(tmp_path / "renamed")!r})
perdure_tools.current_time()
print(perdure_tools.terminal("echo on"), end="")
"""
    assert agent.tool("execute_code", code=code).endswith("]\non\n")


@pytest.mark.parametrize("in_its_place", ["nothing", "a file"])
def test_a_stop_kills_the_command_over_ssh(agent, model, tmp_path, in_its_place):
    agent.work_on("ssh", workspace=str(agent.workspace))
    model.script(sh(SLEEPER), echo_results)
    turn = agent.submit()
    process = sleeper_in(agent.workspace)
    agent.workspace.rename(tmp_path / "renamed")
    if in_its_place == "a file":
        agent.workspace.touch()
    agent.client.stop(turn.turn)
    until(lambda: not is_alive(process))


def test_a_stop_kills_the_command_in_a_container_that_mounts_the_folder(agent, model, tmp_path):
    agent.work_on("docker", mount_directory=True)
    model.script(sh(SLEEPER), echo_results)
    turn = agent.submit()
    until((agent.workspace / "pid").exists)
    agent.workspace.rename(tmp_path / "renamed")
    agent.client.stop(turn.turn)
    agent.wait(turn)
    assert agent.use(sh("kill -0 $(cat pid) 2>/dev/null || echo dead"), session=turn.session) == ["dead\n"]
    [box] = agent.sandboxes()
    agent.client.request("POST", f"/v1/sandboxes/{box['id']}/stop")
    agent.use(sh("echo back > notes"), session=turn.session)
    assert (agent.workspace / "notes").read_text() == "back\n"
