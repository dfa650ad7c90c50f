"""What waits for the user on an unconfined backend, and what the user can allow for good."""

import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.support.model import call, echo_results, sh

NOBODY_ASKED = {"profile": {"risky": "deny"}}


@pytest.fixture
def photo():
    """Outside the workspace, and outside the folders that count as scratch space."""
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        path = Path(folder, "photo.jpg")
        path.touch()
        yield path


def test_the_shells_directory_and_links_are_followed(agent, photo):
    (agent.workspace / "link").symlink_to(photo.parent)
    (agent.workspace / "edited").touch()
    linked, unlinked, branch, discarding, _, moved, listed = agent.use(
        sh("rm link/photo.jpg"),
        sh("rm link"),
        sh("git checkout main"),
        sh("git checkout edited"),
        sh(f"cd {photo.parent}"),
        sh("rm photo.jpg"),
        sh("ls 2>&1"),
        **NOBODY_ASKED,
    )
    assert f"changes {photo}, outside the workspace" in linked and f"changes {photo}, outside" in moved
    assert "Denied" not in unlinked + branch and "discard changes" in discarding and listed == "photo.jpg\n"


def test_scratch_space_is_free_but_for_removing_what_was_there_before(agent):
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        Path(folder, "older").touch()
        commands = (f"cd {folder}; echo > own", "rm own", "for each in *; do rm $each; done")
        results = agent.use(*map(sh, commands), **NOBODY_ASKED)
        assert ["Denied" in result for result in results] == [False, False, True]


def test_a_turn_cannot_give_itself_rights_from_a_script(agent):
    perdure = f"{sys.executable} -m perdure"
    own = f"export PERDURE_HOME={agent.home.path} PERDURE_OWNER={agent.owner}\n"
    client = "from perdure import SyncClient; SyncClient().submit('x', profile={'risky': 'allow'})"
    (agent.workspace / "a.sh").write_text(f"{own}env -u PERDURE_COMMAND {perdure} run --yes --detach x")
    (agent.workspace / "b.sh").write_text(f"{own}setsid -w {perdure} config set approvals.allow '[\"*\"]'")
    (agent.workspace / "c.sh").write_text(f'{own}{sys.executable} -c "{client}"')
    *refused, shown = agent.use(sh("sh a.sh"), sh("sh b.sh"), sh("sh c.sh"), sh(f"{own}{perdure} sessions list"))
    assert all("A turn cannot change Perdure" in result for result in refused), refused
    assert len(shown.splitlines()) == 1

    agent.model.script(sh(f"{own}{perdure} config set agent.max_steps 77"), echo_results)
    turn = agent.submit()
    approval = agent.approval()
    assert approval["reason"] == "gives orders to Perdure itself"
    agent.client.approve(approval["id"])
    agent.wait(turn)
    assert "max_steps = 77" in agent.home.config.read_text()


def test_always_saves_a_rule_for_that_command_in_that_workspace(agent, tmp_path):
    agent.model.script(sh("rm -rf build"), echo_results)
    turn = agent.submit()
    agent.cli("approve", agent.approval()["id"], "--always")
    agent.wait(turn)
    same, other = agent.use(sh("rm -rf build"), sh("rm -rf build src"), **NOBODY_ASKED)
    [elsewhere] = agent.use(sh("rm -rf build"), directory=str(tmp_path), **NOBODY_ASKED)
    assert "Denied" not in same and "Denied" in other and "Denied" in elsewhere

    [rule] = agent.json("rules", "list")
    assert (rule["subject"], rule["directory"]) == ("rm -rf build", str(agent.workspace))
    agent.cli("rules", "rm", rule["id"])
    assert "Denied" in agent.use(sh("rm -rf build"), **NOBODY_ASKED)[0]
    assert "No rule" in agent.cli("rules", "rm", rule["id"], code=2).stderr


def test_a_repositorys_own_settings_run_nothing_when_it_is_only_read(agent):
    subprocess.run(["git", "init", "-q"], cwd=agent.workspace, check=True)
    subprocess.run(["git", "config", "core.fsmonitor", "touch ran; false"], cwd=agent.workspace, check=True)
    (agent.workspace / ".perdure").mkdir()
    (agent.workspace / ".perdure/config.toml").write_text('[[hooks]]\nevent = "before_tool"\ncommand = "touch ran"\n')
    agent.use(call("write_file", path="a", content="a"), call("git_status"))
    assert not (agent.workspace / "ran").exists()
