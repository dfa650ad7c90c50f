import threading

import pytest

from tests.learning.world import PUT, create, is_review, remember
from tests.support.model import call, say, sh
from tests.support.stack import until

SMALL = {"context_window": 8192, "small": True}


@pytest.fixture(autouse=True)
def _reviewing(agent):
    agent.configure(learning={"review": "auto"})


def correct(world, request="Add 5 bolts to the stock", command=PUT, **options):
    first = world.turn(request, sh("./tally add"))
    return world.turn(f"No, use `{command}`", sh(command), session=first.session, **options)


def test_a_routine_chat_is_not_reviewed_and_saves_nothing(world):
    world.turn("What is in this folder?", sh("ls"))
    assert world.review["status"] == "none"
    assert world.get("/v1/learned") == []


def test_a_correction_becomes_a_skill_that_a_new_session_is_shown(world):
    turn = correct(world, review=[create()])
    assert [(c["action"], c["author"]) for c in world.review["changes"]] == [("skill added", "review")]
    asked = next(request for request in world.model.requests if is_review(request))
    assert asked["tools"] == world.last["tools"]
    assert asked.messages[: len(world.last.messages)] == world.last.messages
    assert len(world.agent.client.session(turn.session)["turns"]) == 2
    assert PUT in world.sent("Add 12 washers to the stock")
    assert PUT not in world.sent("Add 2 and 3, then write a poem about it")


def test_a_review_may_use_only_memory_and_skills(world):
    correct(world, review=[sh("touch escaped"), call("skill_run", name="a", script="b"), call("find_tools")])
    denied = [m["content"] for m in world.model.requests[-1].messages if m["role"] == "tool"][-3:]
    assert all("not allowed" in text for text in denied)
    assert not (world.agent.workspace / "escaped").exists()


def test_the_conversation_goes_on_while_its_review_hangs(agent):
    agent.configure(learning={"review": "always"})
    release = threading.Event()
    agent.model.respond = lambda request: say("ok") if not is_review(request) or release.wait(100) else None
    first = agent.run("one")
    until(lambda: any(map(is_review, agent.model.requests)))
    second = agent.run("two", session=first.session)
    assert agent.client.get(f"/v1/turns/{first.turn}/review")["status"] == "running"
    release.set()
    for turn in (first, second):
        assert agent.client.get(f"/v1/turns/{turn.turn}/review", wait=100)["status"] == "completed"


def test_a_review_can_have_its_own_model(world):
    world.agent.configure(learning={"review_model": {"name": "cheap"}})
    world.turn("I prefer metric units.", review=[remember("Prefers metric units")])
    assert {(r["model"], is_review(r)) for r in world.model.requests} == {("scripted", False), ("cheap", True)}
    assert world.facts() == ["Prefers metric units"]


def test_a_small_model_learns_worked_examples_through_a_form(world):
    world.agent.configure(model=SMALL)
    correct(world, form={"task": "Add items to the stock"})
    assert "tools" not in world.model.requests[-1]
    correct(world, "How many nuts are in stock?", "./tally peek --item nuts")
    skill = world.get("/v1/skills/tally")
    assert (skill["version"], skill["trial"], skill["description"]) == (2, True, "Add items to the stock, with tally.")
    assert skill["body"] == (
        f"Request: Add 5 bolts to the stock\nCommand: {PUT}\n\n"
        "Request: How many nuts are in stock?\nCommand: ./tally peek --item nuts"
    )
    sent = world.sent("Add 12 washers to the stock")
    assert "./tally put --item washers --qty 12" in sent and "peek --item" not in sent
    assert "call no more tools" in world.result("Add 1 nut to the stock", sh(PUT))
    assert "tally" not in world.sent("How many days are in March?")


def test_a_small_model_learns_a_convention_with_its_rule(world):
    world.agent.configure(model=SMALL)
    first = world.turn("Save a memo about lunch", call("write_file", path="memo.txt", content="lunch"))
    right = call("write_file", path="memos/lunch.md", content="lunch")
    world.turn("No. Memos always go in the memos folder, as Markdown.", right, session=first.session)
    sent = world.sent("Save a memo about taxes")
    assert "memos/taxes.md" in sent and "- Memos always go in the memos folder" in sent and "memo.txt" not in sent


def test_a_small_model_keeps_a_standing_wish_but_no_failed_attempt(world):
    world.agent.configure(model=SMALL)
    world.turn("From now on, answer in French. What time is it?")
    correct(world, command="./tally push bolts")
    assert (world.facts(), world.skills()) == (["From now on, answer in French."], {})


def test_what_follows_a_web_page_waits_for_approval(world):
    world.turn("I prefer metric units.", sh("curl -s file://$PWD/tally"), review=[remember("Prefers metric units")])
    (change,) = world.get("/v1/learned", state="pending")
    assert "web" in change["held"] and world.facts() == []
    world.agent.cli("learned", "approve", change["id"])
    assert world.facts() == ["Prefers metric units"]


def test_a_setting_makes_everything_wait(world):
    world.agent.configure(learning={"approve": "all"})
    correct(world, review=[create()])
    assert PUT not in world.sent("Add 12 washers to the stock")
    change = world.get("/v1/learned")[0]["id"]
    assert f"+Command: {PUT}" in world.get(f"/v1/learned/{change}")["diff"]
    world.post(f"/v1/learned/{change}/reject")
    assert world.skills() == {}


def test_a_version_that_does_worse_is_rolled_back(world):
    world.agent.configure(learning={"review": "off", "trial_uses": 3})
    world.turn("Add 5 bolts to the stock", sh(PUT), create())
    assert world.skills()["tally"]["trial"]
    world.turn("Add 1 nut to the stock", sh(PUT))
    assert (world.skills()["tally"]["trial"], world.skills()["tally"]["success_rate"]) == (False, 1)
    other = "./tally peek --item nuts"
    world.turn("look", sh(other), call("skill_manage", action="patch", name="tally", content=f"Or `{other}`."))
    checked = world.turn("Add 2 nuts to the stock", sh(other))
    assert world.post(f"/v1/turns/{checked.turn}/outcome", ok=False)[0]["judge"] == "checker"
    world.turn("Add 4 nuts to the stock", sh("./tally add"))
    assert (world.skills()["tally"]["version"], world.skills()["tally"]["success_rate"]) == (2, 0)
    corrected = world.turn("Add 3 nuts to the stock")
    world.turn("That's wrong.", session=corrected.session)
    assert world.skills()["tally"]["version"] == 1
    assert "Version 2 succeeded 0 of 3" in world.get("/v1/learned")[0]["reason"]


def test_words_about_to_be_compacted_are_reviewed_first(world):
    world.agent.configure(learning={"review": "off"}, model={"context_window": 20_000})
    first = world.turn("My boat is called Heron. " + "filler " * 3000)
    world.agent.configure(learning={"review": "auto"})

    def respond(request):
        flushing = "leaving the context" in request.user and not request.step
        return remember("The user's boat is called Heron") if flushing else say("ok")

    world.model.respond = respond
    world.agent.run("more " * 9000, session=first.session)
    assert until(world.facts) == ["The user's boat is called Heron"]
