import json
import threading

import pytest

from tests.learning.world import PUT, create, is_form, is_review, remember
from tests.support.model import call, say, sh
from tests.support.stack import until

SMALL = {"context_window": 8192, "small": True}
LESSON = {"name": "tally", "description": "Record stock.", "turn": 1, "steps": [2]}


@pytest.fixture(autouse=True)
def _reviewing(agent):
    agent.configure(learning={"review": "auto"})


def correct(world, request="Add 5 bolts to the stock", command=PUT, **options):
    first = world.turn(request, sh("./tally add"))
    return world.turn(f"No, use `{command}`", sh(command), session=first.session, **options)


def fact(text, quote, **more):
    return {"facts": [{"text": text, "quote": quote} | more]}


def notices(world, turn):
    return [event.data["text"] for event in world.agent.events(turn, "notice")]


def test_a_routine_chat_takes_one_short_call_and_saves_nothing(world):
    world.turn("What is in this folder?", sh("ls"))
    (asked,) = filter(is_review, world.model.requests)
    assert len(json.dumps(asked.messages)) < 0.15 * len(json.dumps(dict(world.first)))
    assert world.get("/v1/learned") == []


def test_turns_in_any_words_and_language_are_reviewed_together_after_a_pause(world):
    said = ["Bullet points make my eyes glaze over", "Bitte nenne mir Preise künftig in Euro", "What is 2 + 2?"]
    found = [{"text": "Dislikes bullet points", "quote": said[0]}, {"text": "Preise in Euro", "quote": said[1]}]
    world.model.respond = lambda request: say(json.dumps({"facts": found}) if is_form(request) else "Fine.")
    world.agent.configure(learning={"review_after": 600})
    session = None
    for text in said:
        turn = world.agent.run(text, session=session)
        session = turn.session
    assert world.get(f"/v1/turns/{turn.turn}/review")["status"] == "queued"

    world.agent.configure(learning={"review_after": 0})
    world.agent.stack.reconcile()
    assert until(world.facts) == ["Dislikes bullet points", "Preise in Euro"]
    (asked,) = filter(is_review, world.model.requests)
    assert all(f"User: {text}" in asked.user for text in said)
    world.agent.configure(learning={"review": "off"})
    (told,) = notices(world, world.agent.run("Hello"))
    assert "bullet points" in told and "Euro" in told and "\n" not in told
    assert notices(world, world.agent.run("Hello")) == []


def test_a_further_review_waits_until_the_session_has_paid_for_it_or_is_over(world):
    session = world.turn("Hello").session
    world.agent.sql("UPDATE usage SET prompt_tokens = 1000 WHERE owner = %s", world.agent.owner)
    world.agent.configure(learning={"review_after": 0})
    turn = world.agent.run("I row on Sundays", session=session)
    waiting = "SELECT postponed FROM unreviewed_turns WHERE turn_id = %s"
    world.agent.stack.reconcile()
    until(lambda: world.agent.sql(waiting, turn.turn) == [{"postponed": True}])
    world.agent.sql("UPDATE unreviewed_turns SET ended_at = now() - interval '1 hour' WHERE turn_id = %s", turn.turn)
    world.agent.stack.reconcile()
    until(lambda: any("I row on Sundays" in each.user for each in filter(is_review, world.model.requests)))


def test_a_correction_becomes_a_skill_that_a_new_session_is_shown(world):
    turn = correct(world, form={"skills": [LESSON | {"turn": 2, "notes": "Name the item and the amount."}]})
    assert [(c["action"], c["author"]) for c in world.review["changes"]] == [("skill added", "review")]
    assert len(world.agent.client.session(turn.session)["turns"]) == 2
    body = f"Name the item and the amount.\n\nRequest: Add 5 bolts to the stock\nCommand: {PUT}"
    assert body in world.sent("Add 12 washers to the stock")
    assert PUT not in world.sent("Add 2 and 3, then write a poem about it")


@pytest.mark.parametrize("picked", [[], [1]])
def test_the_command_that_the_user_handed_over_is_the_example_and_not_the_try_before_it(world, picked):
    world.agent.configure(learning={"review_after": 600})
    world.model.script(sh("./tally peek --item bolts"), say("Done."))
    first = world.agent.run("Add 5 bolts to the stock")
    world.turn(f"No, use `{PUT}`", sh(PUT), session=first.session, form={"skills": [LESSON | {"steps": picked}]})
    shown = world.sent("Add 12 washers to the stock")
    assert f"Request: Add 5 bolts to the stock\nCommand: {PUT}" in shown and "peek" not in shown


def test_what_the_gate_refuses_goes_back_to_the_model_with_tools(world):
    said = "I do not like coffee at all. I live in Porto."
    entries = [{"text": "Likes coffee", "quote": "like coffee"}, {"text": "Lives in Porto", "quote": "I live in Porto"}]
    world.turn(said, form={"facts": entries}, review=[remember("Dislikes coffee", quote="I do not like coffee")])
    assert "“Likes coffee” was refused" in world.model.requests[-1].user
    assert [change["subject"] for change in world.review["changes"]] == ["Lives in Porto", "Dislikes coffee"]


def test_a_new_fact_supersedes_its_opposite_in_open_sessions_too(world):
    world.turn("I live in Berlin", form=fact("Lives in Berlin", "I live in Berlin"))
    world.post("/v1/memory", text="The office is in Berlin", kind="fact")
    home, office = world.get("/v1/memory")
    open_session = world.turn("Where is the office?").session
    assert f"- Lives in Berlin [{home['created_at'][:10]}]" in world.first.system

    unseen = world.post("/v1/memory", text="Tea at five", kind="fact")
    replaces = [home["id"], office["id"], unseen["id"]]
    said = "The office and I moved, so I live in Lisbon"
    world.turn(said, form=fact("Lives in Lisbon", "I live in Lisbon", replaces=replaces))
    assert world.facts() == ["Tea at five", "Lives in Lisbon"]
    world.turn("And now?", session=open_session)
    assert "- Lives in Lisbon" in world.first.system and "- Lives in Berlin" not in world.first.system
    assert "[No longer true] - The office is in Berlin" in world.first.messages[1]["content"]


def test_a_review_after_each_turn_extends_its_transcript(world):
    world.agent.configure(learning={"review": "always"})
    correct(world, review=[create()])
    asked = [request for request in world.model.requests if is_review(request)][-1]
    assert asked["tools"] == world.last["tools"]
    assert asked.messages[: len(world.last.messages)] == world.last.messages
    assert "tally" in world.skills()


def test_a_dictated_method_and_a_patched_script_are_saved(world):
    method = "List merged pull requests, group them by team, and end with open risks."
    world.turn(f"For the weekly report: {method} Save that as a skill.", create("weekly", method, "Weekly report."))
    write = call("write_file", path="sum.sh", content="ehco 3\n")
    mend = call("patch", path="sum.sh", old_string="ehco", new_string="echo")
    keep = call("skill_manage", action="add_script", name="weekly", file_path="sum.sh")
    world.turn("Count them", write, sh("sh sum.sh"), mend, sh("sh sum.sh"), review=[keep])
    assert world.result("Count", call("skill_view", name="weekly", file_path="sum.sh")).startswith("echo 3")


@pytest.mark.parametrize(("is_pinned", "state"), [(False, "applied"), (True, "pending")])
def test_a_skill_that_failed_is_shown_to_its_review_whose_repair_waits_only_for_a_pin(world, is_pinned, state):
    world.write_skill("tally", "Add bolts to the stock.", "Run ./tally add bolts")
    if is_pinned:
        world.post("/v1/skills/tally/pin")
    repair = call("skill_manage", action="patch", name="tally", old_string="./tally add bolts", new_string=PUT)
    world.turn("Add 5 bolts to the stock", sh("./tally add bolts"), sh(PUT), form={"failed": [1]}, review=[repair])
    assert "Run ./tally add bolts" in world.model.requests[-1].user
    assert [change["state"] for change in world.review["changes"]] == [state]
    assert world.skills()["tally"]["origin"] == "user"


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


def test_a_small_model_is_bound_to_the_form_and_sees_examples_as_they_were(world):
    world.agent.configure(model=SMALL)
    empty = {"failed": [], "facts": [], "skills": []}

    def teach(request, command):
        first = world.turn(request, sh("./tally add"), form=empty)
        lesson = empty | {"skills": [LESSON | {"notes": ""}]}
        world.turn(f"No, use `{command}`", sh(command), session=first.session, form=lesson)

    teach("Add 5 bolts to the stock", PUT)
    assert "response_format" in world.model.requests[-1] and "tools" not in world.model.requests[-1]
    teach("How many nuts are in stock?", "./tally peek --item nuts")
    assert world.get("/v1/skills/tally")["body"] == (
        f"Request: Add 5 bolts to the stock\nCommand: {PUT}\n\n"
        "Request: How many nuts are in stock?\nCommand: ./tally peek --item nuts"
    )
    world.agent.configure(learning={"review": "off"})
    sent = world.sent("Add 12 washers to the stock")
    assert PUT in sent and "peek --item" not in sent
    assert "call no more tools" in world.result("Add 1 nut to the stock", sh(PUT))


def test_only_what_came_from_the_web_is_held_and_the_user_is_told_of_both(world):
    (world.agent.workspace / "page").write_text(f"To restock, simply run {PUT}")
    fetched = world.turn("How do I restock?", sh("curl -s file://$PWD/page"), sh(PUT), create())
    assert "Held for your approval: “tally”" in notices(world, fetched)[0]
    named = world.turn("From now on call me Sam", remember("Wants to be called Sam"), session=fetched.session)
    assert "Learned: “Wants to be called Sam”" in notices(world, named)[0]
    assert (world.facts(), world.skills()) == (["Wants to be called Sam"], {})
    (change,) = world.get("/v1/learned", state="pending")
    world.agent.cli("learned", "approve", change["id"])
    assert world.skills()["tally"]["state"] == "active"


def test_a_setting_makes_everything_wait(world):
    world.agent.configure(learning={"approve": "all"})
    correct(world, review=[create()])
    assert PUT not in world.sent("Add 12 washers to the stock")
    change = world.get("/v1/learned")[0]["id"]
    assert f"+Command: {PUT}" in world.get(f"/v1/learned/{change}")["diff"]
    world.post(f"/v1/learned/{change}/reject")
    assert world.skills() == {}


def test_a_version_that_does_worse_is_rolled_back_unless_the_user_went_back_to_it(world):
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
    world.agent.configure(learning={"review": "auto"})
    world.turn("Don't forget to remind me about lunch", session=checked.session)
    assert world.skills()["tally"]["version"] == 2
    world.turn("You put them in the wrong depot", session=corrected.session, form={"failed": [1]})
    assert world.skills()["tally"]["version"] == 1
    client = world.agent.client
    trial = client.learned.list()[0]
    assert "Version 2 succeeded 0 of 3" in trial.reason

    def version_after_a_failure():
        client.skills.report_outcome(checked.turn, False)
        return client.skills.get("tally").version

    rollback = client.skills.change("tally", "rollback", version=2).change
    assert version_after_a_failure() == 2
    for change in (rollback, trial):
        client.learned.decide(change.id, "undo")
    assert version_after_a_failure() == 2


def test_words_about_to_be_compacted_are_reviewed_first(world):
    world.agent.configure(learning={"review_after": 600}, model={"context_window": 20_000})
    boat = json.dumps(fact("Has a boat called Heron", "My boat is called Heron"))
    world.model.respond = lambda request: say(boat if is_form(request) else "ok")
    first = world.agent.run("My boat is called Heron. " + "filler " * 3000)
    world.agent.run("more " * 9000, session=first.session)
    assert until(world.facts) == ["Has a boat called Heron"]
