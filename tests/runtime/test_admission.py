"""Work past a worker's capacity waits as rows, and owners share the room."""

import asyncio
import threading
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perdure.runtime.admission import choose
from perdure.store.admissions import Queued, Rank, Share
from tests.support.model import call, echo_results, say
from tests.support.stack import until

START = datetime(2030, 1, 1, tzinfo=UTC)


def queue_of(*turns):
    place = {"session_id": "", "kind": "chat", "parked": False}
    return [
        Queued(id=str(number), owner=owner, rank=rank, created_at=START + timedelta(seconds=number), **place)
        for number, (owner, rank) in enumerate(turns)
    ]


def share(owner, running, rank=Rank.PROGRAM, starting=0):
    return Share(owner=owner, rank=rank, running=running, starting=starting)


def ids(turns):
    return [int(turn.id) for turn in turns]


def test_a_full_worker_takes_only_the_first_turns_of_a_person_or_of_another_owner():
    queue = queue_of(("a", Rank.PROGRAM), ("a", Rank.BACKGROUND), ("b", Rank.BACKGROUND), ("a", Rank.TYPED))
    assert ids(choose(queue, [share("a", 200)], 200, 1)) == [3, 2]


def test_free_room_goes_to_whoever_has_least_and_then_by_rank():
    queue = queue_of(("a", Rank.PROGRAM), ("b", Rank.BACKGROUND), ("b", Rank.PROGRAM), ("b", Rank.PROGRAM))
    assert ids(choose(queue, [share("a", 100), share("b", 98)], 200, 1)) == [2, 3]


def test_a_worker_whose_turns_are_slow_to_start_takes_no_more_and_a_second_worker_does():
    queue = queue_of(*[("a", Rank.PROGRAM)] * 20)
    assert choose(queue, [share("a", 10, starting=4)], 200, 1) == []
    assert len(choose(queue, [share("a", 10, starting=4)], 200, 2)) == 4


@given(st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from(Rank)), max_size=40), st.integers(1, 5))
def test_every_turn_is_admitted_in_the_end_and_an_owners_keep_their_order(turns, max_turns):
    queue = queue_of(*turns)
    admitted = []
    while queue:
        picked = choose(queue, [], max_turns, 1)
        assert picked
        admitted += picked
        queue = [turn for turn in queue if turn not in picked]
    for owner in "abc":
        places = [(turn.rank, turn.created_at) for turn in admitted if turn.owner == owner]
        assert places == sorted(places)


@pytest.fixture
def release(fresh, model):
    """Has the model hold each message that begins with `held`, in a home that runs two turns at a time."""
    released = threading.Event()

    def respond(request):
        if request.user.startswith("held"):
            released.wait(120)
        if request.step:
            return echo_results(request)
        if request.user == "ask":
            return call("clarify", question="Which?")
        if request.user == "fan out":
            return call("delegate_task", tasks=[{"goal": f"held {number}"} for number in range(6)])
        return say(f"did {request.user}")

    model.respond = respond
    fresh.configure(stack={"max_turns": 2})
    yield released
    released.set()


def workflows(agent):
    async def running():
        temporal = await agent.stack.temporal()
        return [each.id async for each in temporal.list_workflows("ExecutionStatus = 'Running'")]

    return asyncio.run(running())


def test_queued_turns_have_no_workflow_and_hold_up_nobody_else(fresh, model, release):
    asking = [fresh.submit("ask") for _ in range(3)]
    until(lambda: len(fresh.client.approvals()) == 3)  # more wait for a person than may run

    held = [fresh.submit(f"held {number}") for number in range(6)]
    until(lambda: len(model.requests) == 5)
    other = fresh.for_owner("other")
    assert other.run("mine").reply == "did mine"
    other.client.close()
    assert fresh.json("run", "typed")["reply"] == "did typed"
    fresh.client.answer(asking[0].turn, "That one")
    assert "That one" in fresh.wait(asking[0]).reply

    assert [fresh.client.turn(turn.turn).status for turn in held] == ["running"] * 2 + ["queued"] * 4
    assert not [name for name in workflows(fresh) for turn in held[2:] if turn.session in name]
    assert "Waiting for room" in next(fresh.client.follow(held[2].turn)).data["text"]
    assert fresh.client.stop(held.pop().turn).status == "cancelled"

    release.set()
    assert [fresh.wait(turn).reply for turn in held] == [f"did held {number}" for number in range(5)]
    assert set(Counter(each.user for each in model.requests if each.user != "ask").values()) == {1}


def test_sub_agents_queue_while_their_parents_hold_no_room(fresh, model, release):
    def parked():
        return len(fresh.sql("SELECT FROM turns WHERE parked AND admitted_at IS NULL AND finished_at IS NULL"))

    stopped = fresh.submit("fan out")
    until(lambda: parked() == 4 and len(model.requests) == 3)
    assert fresh.client.stop(stopped.turn).status == "cancelled"
    until(lambda: not [name for name in workflows(fresh) if name.startswith("turn-")])

    parents = [fresh.submit("fan out") for _ in range(3)]
    until(lambda: parked() >= 4)
    release.set()
    for parent in parents:
        assert fresh.wait(parent).reply.count("did held") == 6
