import os
import signal
import time

import pytest

from perdure.runtime.crashes import MOST_CRASHES
from tests.support.model import say


@pytest.mark.timeout(400)
def test_a_turn_that_keeps_killing_the_worker_is_failed_and_named_and_the_rest_go_on(fresh, model):
    kills = []

    def respond(request):
        if request.user == "poison":
            kills.append(fresh.home.service("worker")["pid"])
            os.kill(kills[-1], signal.SIGKILL)
        time.sleep(2)
        return say("fine")

    model.respond = respond
    innocent = [fresh.submit(f"innocent {number}") for number in range(3)]
    poison = fresh.wait(fresh.submit("poison"))

    assert poison.status == "failed"
    assert f"died {MOST_CRASHES} times in a row while it was at work on {poison.turn} (a model call)" in poison.error
    assert len(kills) == MOST_CRASHES
    assert {fresh.wait(turn).reply for turn in innocent} == {"fine"}
    assert poison.turn in fresh.cli("logs", "--lines", "500").stdout
