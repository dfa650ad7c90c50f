"""`ps`, the state that a reader gets first, and the request behind each step."""

import json
import subprocess
import sys

import pytest

from perdure.core.durations import shown_duration
from perdure.core.errors import NotFoundError
from tests.support.hosted.exchange import Answer
from tests.support.hosted.server import APIS, KEY_OF
from tests.support.model import call, say, sh
from tests.support.stack import until
from tests.support.workflows import start, waiting_at


def test_ps_lists_each_kind_with_its_wait_and_stop_takes_each_id(agent, model):
    agent.configure(model={"price": {"input": 1000.0, "output": 1000.0}})
    assert agent.json("ps") == []
    model.script(sh("exec sleep 600", background=True), sh("rm -rf build"))
    turn = agent.submit("Tidy up")
    agent.approval()
    behind = agent.submit("And then", session=turn.session)
    workflow = start(agent, "await sleep('3 days')", name="nap")
    waiting_at(agent, workflow, 1)
    command = f"{turn.turn}.1.0"
    listed = {each["id"]: each for each in agent.json("ps")}
    assert {name: (each["kind"], each["status"], each["waits_for"]) for name, each in listed.items()} == {
        turn.turn: ("turn", "waiting", "approval"),
        behind.turn: ("turn", "queued", "turn"),
        command: ("command", "running", None),
        workflow: ("workflow", "waiting", "timer"),
    }
    assert listed[turn.turn]["cost"] == pytest.approx(0.22) and listed[command]["session"] == turn.session
    assert "$0.22\tTidy up\tyour approval: rm -rf build" in agent.cli("ps").stdout

    watch = [sys.executable, "-m", "perdure", "ps", "--watch"]
    with subprocess.Popen(watch, env=agent.environment(), stdout=subprocess.PIPE, text=True) as watching:
        try:
            lists = iter(lambda: [line.split()[0] for line in iter(watching.stdout.readline, "\n")], None)
            assert len(next(lists)) == 4
            for name in (behind.turn, workflow, turn.turn):
                assert agent.json("stop", name)["status"] == "cancelled"
            assert [command] in lists
        finally:
            watching.kill()
    assert "was stopped" in agent.cli("stop", command).stdout and agent.json("ps") == []
    until(lambda: not agent.sql("SELECT 1 FROM commands WHERE owner = %s AND NOT told", agent.owner))
    assert len(model.requests) == 2 and len(agent.client.sessions.turns(turn.session)) == 2
    assert "No background command" in agent.cli("stop", f"{turn.turn}.9.0", code=2).stderr


def test_a_reader_who_comes_back_gets_the_state_first_and_then_only_what_is_open(agent, model):
    todos = [{"content": "Count", "status": "completed"}, {"content": "Report", "status": "in_progress"}]
    model.script(
        call("todo", todos=todos), *(sh(f"echo step-{n}") for n in range(2, 9)), sh("rm -rf build"), say("Done")
    )
    turn = agent.submit()
    approval = agent.approval()
    shown = agent.cli("sessions", "show", turn.session).stdout
    state = shown.partition("\n> go")[0]
    assert "is waiting" in state and "your approval: rm -rf build" in state and "[>] Report" in state
    assert "step-8" in state and "step-2" not in state and "step-2" in shown

    wait = [sys.executable, "-m", "perdure", "wait", turn.turn]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(wait, env=agent.environment(), text=True, **pipes) as waiting:
        told = ""
        while f"perdure approve {approval['id']}" not in told:
            told += waiting.stderr.readline() or pytest.fail(told)
        agent.client.approve(approval["id"])
        assert waiting.communicate()[0] == "Done\n"
    assert told.startswith(f"{turn.turn} is waiting") and "[x] Count" in told and "step-2" not in told
    assert "step-2" in agent.cli("wait", turn.turn, "--all").stderr


def requests_of(agent, session):
    turns = agent.client.timeline.session(session).turns
    made = [each for turn in turns for step in turn.steps for each in step.model_calls if each.has_request]
    return [agent.client.timeline.request(each.id) for each in made]


def test_each_request_can_be_read_after_an_undo_a_new_prompt_and_a_compaction(agent, model):
    model.script(sh("yes words | head -3000"), say("One"))
    session = agent.run("first").session
    agent.run("a mistake", session=session)
    agent.client.sessions.undo(session)
    agent.home.soul.write_text("Be terse.")
    agent.run("second", session=session)
    model.script(say("A summary."))
    asked = len(model.requests)
    assert agent.client.sessions.compress(session).summarised
    del model.requests[asked:]
    agent.run("third", session=session)
    sent = requests_of(agent, session)
    assert [json.loads(each.body) for each in sent] == model.requests and len(sent) == 7
    assert all(each.is_exact for each in sent)

    agent.sql("UPDATE messages SET content = 'changed' WHERE session_id = %s AND content = 'first'", session)
    assert not agent.client.timeline.request(sent[0].call.id).is_exact


def test_a_forgotten_fact_is_in_no_past_request(agent, model):
    fact = agent.client.memory.add("Keeps a tortoise named Quill.", kind="user")
    session = agent.run().session
    agent.home.soul.write_text("Be terse.")
    agent.run(session=session)
    sent = requests_of(agent, session)
    assert all("Quill" in each.body for each in sent)
    agent.client.memory.forget(fact.id)
    assert not agent.sql("SELECT 1 FROM past_prompts WHERE system_prompt LIKE '%%Quill%%'")
    with pytest.raises(NotFoundError, match="forgotten"):
        agent.client.timeline.request(sent[0].call.id)


@pytest.mark.parametrize("api", APIS)
def test_the_request_is_exact_in_each_protocol(agent, hosted, api):
    agent.home.dotenv.write_text(f"{KEY_OF[api]}=key-for-{api}")
    agent.settings["model"] = hosted.table(api)
    agent.configure()
    hosted.in_order(Answer("Looking.", [("todo", {})]), Answer("Done."))
    turn = agent.run()
    assert [each.is_exact for each in requests_of(agent, turn.session)] == [True, True]
    assert len(hosted.asked) == 2


def test_a_long_turn_and_many_sub_agents_come_in_pages(agent, model):
    def respond(request):
        if request.user != "go":
            return say(request.user.splitlines()[-1])
        steps = [call("todo"), call("delegate_task", tasks=[{"goal": f"g{n}"} for n in range(5)]), call("todo")]
        return [*steps, say("Done")][request.step]

    model.respond = respond
    turn = agent.run().turn
    last = agent.client.timeline.turn(turn, steps=3)
    first = agent.client.timeline.turn(turn, steps=3, before=last.steps[0].number)
    assert [step.number for step in first.steps + last.steps] == [1, 2, 3, 4]
    assert (first.has_earlier_steps, last.has_earlier_steps, last.agents) == (False, True, 5)
    found = agent.client.processes.sub_agents(turn, offset=1, limit=3)
    assert [each.outcome for each in found.agents] == ["g1", "g2", "g3"] and found.counts == {"completed": 5}


@pytest.mark.parametrize(
    ("seconds", "shown"), [(0.042, "42 ms"), (1.26, "1.3 s"), (59.6, "1 min"), (3725, "1 h 2 min"), (86_460, "1 d")]
)
def test_a_duration_has_its_two_largest_units(seconds, shown):
    assert shown_duration(seconds) == shown
