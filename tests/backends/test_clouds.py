"""Lifetimes and cost, against stand-ins whose clocks can be moved."""

import pytest

from tests.backends.conftest import CLOUDS
from tests.support.model import say, sh
from tests.support.stack import until


@pytest.fixture(params=CLOUDS)
def cloud(request, agent, clouds):
    if request.param not in clouds:
        pytest.skip("the real service's clock cannot be moved")
    agent.work_on(request.param)
    return clouds[request.param]


def awake(cloud, session):
    return [machine for machine in cloud.of(session) if machine.running]


def test_talk_costs_nothing_and_an_idle_sandbox_hibernates_and_is_removed_in_the_end(agent, model, cloud):
    session = agent.run().session
    assert not cloud.of(session)
    agent.use(sh("echo kept > file"), session=session)
    for _ in range(2):
        agent.tidy("6 minutes")
        until(lambda: agent.sandboxes()[0]["state"] == "stopped")
        model.script(say("ok"))
        agent.run(session=session)
        assert not awake(cloud, session)
        assert agent.use(sh("cat file"), session=session) == ["kept\n"]
    assert len({request.system for request in model.requests}) == 1
    agent.tidy("31 days")
    until(lambda: not agent.sandboxes())
    assert not cloud.of(session) and not getattr(cloud, "snapshots", None)


def test_a_running_command_is_kept_awake_and_the_provider_stops_it_once_perdure_is_silent(agent, model, cloud):
    agent.use(sh("sleep 600", background=True))
    session = agent.sandboxes()[0]["session"]
    [machine] = awake(cloud, session)
    deadline = machine.deadline
    cloud.skip(10 * 60)
    agent.tidy("1 day")
    until(lambda: machine.deadline > deadline + 9 * 60)
    assert machine.running and agent.sandboxes()[0]["state"] == "awake"
    cloud.skip(31 * 60)
    assert not machine.running
    [news] = until(lambda: agent.sql("SELECT text FROM turns WHERE session_id = %s AND number = 2", session))
    assert "outcome is unknown" in news["text"]


def test_a_sandbox_made_just_before_a_crash_is_still_found_and_stopped(agent, cloud):
    agent.use(sh("true"))
    session = agent.sandboxes()[0]["session"]
    # The row as it is between the provider's answer and its being stored.
    agent.sql(
        "UPDATE sandboxes SET state = 'starting', instance = '', disk = '', saved = '' WHERE owner = %s", agent.owner
    )
    assert awake(cloud, session)
    agent.tidy("6 minutes")
    until(lambda: not awake(cloud, session))


def test_a_refused_key_is_reported_at_once(agent, cloud, monkeypatch):
    name = next(name for name in cloud.environment if name.endswith(("_SECRET", "_KEY", "_TOKEN")))
    monkeypatch.setenv(name, "a-wrong-key-0123")
    assert "refused" in agent.tool("terminal", command="true")


def test_modal_is_given_its_gpu_and_limits(agent, clouds):
    if "modal" not in clouds:
        pytest.skip("the real service would charge for a GPU")
    agent.work_on("modal", gpu="A100:2", network=False, memory_mb=512)
    assert agent.tool("terminal", command="echo hi") == "hi\n"
    asked = clouds["modal"].machines[-1].asked
    assert (asked.resources.gpu_config.gpu_type, asked.resources.gpu_config.count) == ("A100", 2)
    assert (asked.resources.memory_mb, asked.timeout_secs) == (512, 86_400)
    assert asked.network_access.network_access_type == asked.network_access.BLOCKED
