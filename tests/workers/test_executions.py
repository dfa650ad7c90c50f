"""A worker that is slow keeps its work, although Temporal gives up on it."""

import asyncio
import os
import shutil
import signal
import threading

import pytest

from perdure.infra.stack import log_tail
from perdure.workflows.calling import HEARTBEAT_TIMEOUT
from tests.support import bad_tools
from tests.support.model import call, echo_results, say
from tests.support.stack import until


def attempt_at(agent, turn):
    async def described():
        return await (await agent.stack.temporal()).get_workflow_handle(f"turn-{turn.turn}").describe()

    return max((each.attempt for each in asyncio.run(described()).raw_description.pending_activities), default=0)


@pytest.mark.parametrize("has_second_worker", [False, True])
def test_a_model_call_and_a_tool_outlast_their_workers_stall(fresh, model, has_second_worker):
    release = threading.Event()
    log = fresh.workspace / "starts"

    def respond(request):
        if request.user == "think":
            release.wait(120)
            return say("thought")
        if request.step:
            return echo_results(request)
        return call("blocks", log=str(log), mark="once", seconds=HEARTBEAT_TIMEOUT.total_seconds() + 4)

    model.respond = respond
    shutil.copy(bad_tools.__file__, fresh.home.folder("tools"))
    thinking = fresh.submit("think")
    working = fresh.submit("work")
    until(lambda: log.exists() and len(model.requests) == 2)

    worker = fresh.home.service("worker")["pid"]
    os.kill(worker, signal.SIGSTOP)
    if has_second_worker:
        fresh.home.request_service("second", "perdure.workers")
        until(lambda: "Working on" in log_tail(fresh.home, "second", 5))
    until(lambda: attempt_at(fresh, thinking) > 1 and attempt_at(fresh, working) != 1)
    threading.Event().wait(1.5)  # for the other worker to take the second attempts
    os.kill(worker, signal.SIGCONT)
    threading.Event().wait(2)  # for this one to hear that its own have timed out
    release.set()

    assert fresh.wait(thinking).reply == "thought"
    assert fresh.wait(working).reply == "woke up"
    assert [request.user for request in model.requests].count("think") == 1
    assert log.read_text() == "once\n"
