"""kill -9 at each kind of wait. The turn must finish by itself, with its command started once."""

import os
import shutil
import signal
import threading

import pytest

from perdure.infra import stack
from tests.support.model import Raw, delta, echo_results, sh
from tests.support.stack import until

COMMAND = "echo started >> starts; until [ -e go ]; do sleep 0.05; done; echo the output"


def crash(agent, victims):
    if victims != "temporal-data":
        return agent.stack.kill(*victims.split("+"))
    data = os.path.dirname(agent.stack.services["temporal"]["data"])
    # The supervisor goes first, so that nothing restarts the server before its files are gone.
    os.kill(stack.status(agent.home)["supervisor"], signal.SIGKILL)
    agent.stack.kill("worker", "temporal", "postgres")
    shutil.rmtree(data)
    return agent.stack.up()


@pytest.mark.parametrize("moment", ["model", "command", "approval"])
@pytest.mark.parametrize("victims", ["worker", "temporal", "postgres", "worker+temporal+postgres", "temporal-data"])
def test_a_turn_finishes_across_a_kill(agent, model, moment, victims):
    release = threading.Event()
    first = sh(f"rm -rf nothing; {COMMAND}" if moment == "approval" else COMMAND)
    if moment == "model":
        first = Raw([delta(content="Let me see."), lambda: release.wait(120), *first.chunks])
    model.script(first, echo_results)
    turn = agent.submit()
    until(
        {"model": lambda: model.requests, "command": (agent.workspace / "starts").exists, "approval": agent.approval}[
            moment
        ]
    )

    crash(agent, victims)
    release.set()
    (agent.workspace / "go").touch()
    if moment == "approval":
        agent.client.approve(agent.approval()["id"])

    assert agent.wait(turn).reply == "the output\n"
    assert (agent.workspace / "starts").read_text() == "started\n"
    assert [m["role"] for m in agent.client.session(turn.session)["messages"]] == [
        "user",
        "assistant",
        "tool",
        "assistant",
    ]
    if moment != "model":
        assert sum(request.step == 0 for request in model.requests) == 1


def test_a_command_outlives_down_and_its_turn_resumes_at_the_next_start(agent, model):
    model.script(sh(COMMAND), echo_results)
    turn = agent.submit()
    until((agent.workspace / "starts").exists)
    assert agent.json("down")["services"]["worker"]["pid"] is None
    (agent.workspace / "go").touch()
    assert agent.json("wait", turn.turn)["reply"] == "the output\n"
    assert (agent.workspace / "starts").read_text() == "started\n"
