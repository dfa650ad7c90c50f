"""Each step happens once, whichever worker takes it, and is told in order."""

import threading

from hypothesis import given
from hypothesis import strategies as st

from perdure.store import events
from tests.support.model import Raw, calls, say, sh
from tests.support.stack import until


def test_two_workers_ask_once_for_each_step_also_across_a_fresh_history(fresh, model):
    def respond(request):
        command = f"echo {request.step} | tee -a starts"
        if request.step == 180:
            return say("done")
        return sh(command) if request.step % 3 else calls(("terminal", {"command": command}), ("todo", {}))

    model.respond = respond
    fresh.stack.up()
    fresh.home.request_service("second", "perdure.workers")
    log = fresh.home.logs / "second.log"
    until(lambda: log.exists() and "Working on" in log.read_text())
    turn = fresh.run()
    assert [request.step for request in model.requests] == list(range(181))
    assert (fresh.workspace / "starts").read_text().split() == [str(step) for step in range(180)]
    assert fresh.sql("SELECT epoch FROM turns WHERE id = %s", turn.turn)[0]["epoch"] > 1


def test_a_follower_gets_small_and_large_events_once_and_in_order(agent, model):
    following = threading.Event()
    first = Raw([lambda: following.wait(60), *sh("echo 0").chunks])
    model.script(first, *(sh(f"yes é{n} | head -{n % 2 * 2000 + 1}") for n in range(8)), say("done"))
    turn, seen = agent.submit(), []
    for event in agent.client.follow(turn.turn):
        following.set()
        seen += [(event.id, event.kind, event.data)] * bool(event.id)
    assert len(seen) > 27
    assert seen == [(event.id, event.kind, event.data) for event in agent.events(turn)]


@given(st.lists(st.integers(1, 8)), st.integers(0, 8))
def test_events_are_taken_from_the_news_only_if_none_is_missing(arrived, last):
    news = [{"id": n, "after": n - 1 or None, "kind": "notice", "data": {}} for n in arrived]
    rows = events.carried([{"kind": "text", "data": {}}, *news], last)
    if rows is None:
        assert arrived != list(range(1, len(arrived) + 1))
    else:
        assert [row.id for row in rows] == list(range(last + 1, max([last, *arrived]) + 1))
