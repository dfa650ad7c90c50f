import json
import re
import threading

import pytest

from tests.support.model import call, echo_results, refuse, say, sh
from tests.support.stack import until


def family(model, parent, child):
    """Script the top turn and its sub-agents apart. Each takes a list of steps or a function of the request."""

    def respond(request):
        script = child if "You are a sub-agent" in request.system else parent
        step = script if callable(script) else script[min(request.step, len(script) - 1)]
        return step(request) if callable(step) else step

    model.respond = respond


def delegate(*goals, background=False, **options):
    return call("delegate_task", tasks=[{"goal": goal, **options} for goal in goals], background=background)


def test_answers_come_in_order_and_one_failure_loses_no_other(agent, model):
    family(
        model,
        [delegate("a", "bad", "c", context="why"), echo_results],
        lambda request: refuse(400, "refused") if "bad" in request.user else say(request.user.upper()),
    )
    turn = agent.run("the parent's secret plan")
    assert re.findall(r"## Task (\d.*)\n(\w+)", turn.reply) == [("1", "A"), ("2: failed", "custom"), ("3", "C")]
    assert "WHY" in turn.reply
    assert sum("secret plan" in json.dumps(request) for request in model.requests) == 2
    assert [(row["depth"], row["status"]) for row in agent.json("agents")] == [
        (0, "completed"),
        (1, "completed"),
        (1, "failed"),
        (1, "completed"),
    ]


def test_past_the_limit_they_queue_and_nested_parents_hold_no_slot(agent, model):
    agent.configure(delegation={"max_concurrent": 2})
    lock, counts = threading.Lock(), {"now": 0, "most": 0}

    def child(request):
        with lock:
            counts["now"] += 1
            counts["most"] = max(counts.values())
        threading.Event().wait(0.1)
        with lock:
            counts["now"] -= 1
        if request.user == "leaf":
            return say("deepest" if "delegate_task" not in request.tools else "may go deeper")
        return echo_results(request) if request.step else delegate("leaf", "leaf")

    family(model, [delegate("a", "b", "c"), echo_results], child)
    assert agent.run().reply.count("deepest") == 6
    assert counts["most"] <= 2


def test_a_child_has_its_own_shell_and_no_more_rights_than_its_parent(agent, model):
    steps = [sh("cd /; export A=1"), delegate("x", tools=["terminal", "write_file"]), echo_results]
    family(model, steps, [call("write_file", path="f", content=""), sh('echo "$PWD|$A"'), echo_results])
    assert f"{agent.workspace}|\n" in agent.run(profile={"without": ["write_file"]}).reply
    assert not (agent.workspace / "f").exists()


def test_a_child_can_have_its_own_model_and_schema(agent, model):
    task = delegate("x", model="small", answer_schema={"type": "array"})
    family(model, [task, echo_results], lambda r: say(json.dumps([r["model"]]) if "schema" in r.user else "prose"))
    assert '["small"]' in agent.run().reply


def test_a_schema_that_refers_to_nothing_starts_no_child(agent, model):
    [refused] = agent.use(delegate("x", answer_schema={"$ref": "#/$defs/gone"}))
    assert refused.startswith("Error: answer_schema refers to #/$defs/gone")
    assert len(model.requests) == 2


def test_the_token_budget_is_shared(agent, model):
    agent.configure(delegation={"max_concurrent": 1, "token_budget": 200})
    family(model, [delegate("a", "b", "c"), echo_results], [say("done")])
    reply = agent.run().reply
    assert reply.count("done") == 2 and "shared budget" in reply


def test_a_childs_approval_rises_to_the_top_turn(agent, model):
    family(model, [delegate("x"), echo_results], [sh("rm -rf x; echo removed"), echo_results])
    turn = agent.submit()
    asked = next(event for event in agent.client.follow(turn.turn) if event.kind == "approval")
    agent.client.approve(asked.data["id"])
    assert "removed" in agent.wait(turn).reply


def test_a_stop_cascades(agent, model):
    agent.configure(delegation={"max_concurrent": 2})
    family(model, [delegate(*"abcd")], [sh("echo >> begun; sleep 60")])
    turn = agent.submit()
    until(lambda: (agent.workspace / "begun").exists() and (agent.workspace / "begun").read_text() == "\n\n")
    agent.client.stop(turn.turn)
    until(lambda: {row["status"] for row in agent.client.get("/v1/agents")} == {"cancelled"})
    assert agent.sql("SELECT state FROM commands WHERE owner = %s", agent.owner) == [{"state": "cancelled"}] * 2


def test_answers_up_to_64_kb_come_whole_even_in_a_modest_context(agent, model):
    agent.configure(model={"context_window": 64_000})
    family(model, [delegate(*"xyz"), say("done")], lambda request: say(request.user.upper() * 21_000))
    agent.run()
    assert all(letter * 21_000 in model.requests[-1].results[0] for letter in "XYZ")


def test_answers_past_64_kb_are_paged(agent, model):
    pages = []

    def read_on(request):
        pages.append(request.results[0])
        more = re.search(r'id="(\S+)", offset=(\d+)', pages[-1])
        return call("subagents", action="answers", id=more[1], offset=int(more[2])) if more else say("done")

    family(model, [delegate(*"wxyz"), read_on], lambda request: say(request.user.upper() * 30_000))
    agent.run()
    assert len(pages) == 2
    assert all(letter * 30_000 in "".join(pages) for letter in "WXYZ")


@pytest.mark.parametrize("victims", [("worker",), ("worker", "temporal", "postgres")])
def test_across_a_restart_each_answer_arrives_once(agent, model, victims):
    wait = "echo >> starts; until [ -e go ]; do sleep 0.05; done; echo answer"
    family(model, [delegate(*"abc"), echo_results], [sh(wait), echo_results])
    turn = agent.submit()
    until(lambda: (agent.workspace / "starts").exists() and len((agent.workspace / "starts").read_text()) == 3)
    agent.stack.kill(*victims)
    (agent.workspace / "go").touch()
    assert agent.wait(turn).reply.count("answer") == 3
    assert (len((agent.workspace / "starts").read_text()), len(model.requests)) == (3, 8)


def test_background_agents_survive_compaction_and_report_back_once(agent, model):
    agent.configure(model={"context_window": 20_000})
    release = threading.Event()

    def parent(request):
        if request.system.startswith("Summarise"):
            return say("summary")
        if request.user == "start" and not request.step:
            return delegate("count apples", "count pears", "count plums", background=True)
        return say(request.user[:300])

    family(model, parent, lambda request: release.wait(100) and say(f"did {request.user}"))
    session = agent.run("start").session
    agent.configure(model={"temperature": 0.5})
    for letter in "abc":
        agent.run(letter * 25_000, session=session)
    digest = next(r for r in reversed(model.requests) if "You are a sub-agent" not in r.system).messages[1]["content"]
    assert all(part in digest for part in ("Do not start them again", "count apples", "count pears", "count plums"))
    release.set()
    report = until(lambda: [t for t in agent.client.session(session)["turns"][4:] if t["reply"]])
    assert len(report) == 1 and report[0]["reply"].count("did count") == 3
    assert model.requests[-1].get("temperature") == 0.5  # the report has the session's latest settings
    started = [request.user for request in model.requests if "You are a sub-agent" in request.system]
    assert sorted(started) == ["count apples", "count pears", "count plums"]


def test_the_model_can_list_and_stop_its_background_agents(agent, model):
    def stop(request):
        return call("subagents", action="stop", id=request.results[0].partition(":")[0])

    family(
        model, [delegate("a", background=True), call("subagents", action="list"), stop, echo_results], [sh("sleep 60")]
    )
    assert agent.run().reply == "Stopped 1 sub-agents."
    until(lambda: agent.client.get("/v1/agents")[1]["status"] == "cancelled")
