import pytest

from perdure.core.errors import ConflictError
from tests.support.model import call, echo_results, sh


@pytest.fixture
def doomed(agent, model):
    (agent.workspace / "build").mkdir()
    model.script(sh("rm -rf build"), echo_results)
    return agent.workspace / "build"


def test_a_risky_command_waits_for_approval_from_any_client(agent, doomed):
    turn = agent.submit()
    approval = agent.approval()
    assert (approval["subject"], agent.client.turn(turn.turn).status) == ("rm -rf build", "waiting")
    assert doomed.exists()
    agent.cli("approve", approval["id"])
    assert agent.wait(turn).status == "completed"
    assert not doomed.exists()


def test_a_denial_and_its_reason_reach_the_model(agent, doomed):
    turn = agent.submit()
    approval = agent.approval()
    agent.cli("deny", "--reason", "I need that")
    assert "I need that" in agent.wait(turn).reply
    assert doomed.exists()
    with pytest.raises(ConflictError, match="already denied"):
        agent.client.approve(approval["id"])


def test_silence_denies(agent, doomed):
    agent.configure(approvals={"timeout": 0.3})
    assert "nobody approved it in time" in agent.run().reply
    assert doomed.exists()


def test_a_stop_withdraws_the_approval(agent, doomed):
    turn = agent.submit()
    agent.approval()
    assert agent.client.stop(turn.turn).status == "cancelled"
    assert agent.client.approvals() == [] and doomed.exists()


def test_yes_skips_the_wait(agent, doomed):
    agent.run(yes=True)
    assert not doomed.exists()


def test_the_allowlist_skips_the_wait(agent, doomed):
    agent.configure(approvals={"allow": ["rm -rf build*"]})
    agent.run()
    assert not doomed.exists()


def test_a_write_outside_the_workspace_needs_approval_however_it_gets_there(agent, tmp_path):
    (tmp_path / "outside").mkdir()
    (agent.workspace / "link").symlink_to(tmp_path / "outside")
    (agent.workspace / "dangling").symlink_to("../outside/f")
    writes = [call("write_file", path=path, content="x") for path in ("../outside/f", "link/f", "dangling")]
    results = agent.use(*writes, profile={"risky": "deny"})
    assert ["outside the workspace" in result for result in results] == [True] * 3
    assert not (tmp_path / "outside/f").exists()


def test_clarify_waits_for_an_answer(agent, model):
    model.script(call("clarify", question="Which one?", choices=["red", "blue"]), echo_results)
    turn = agent.submit(yes=True)
    agent.cli("answer", agent.approval()["id"], "blue")
    assert agent.wait(turn).reply == "blue"
