import json
import re

import pytest

from perdure.core.errors import PerdureError
from tests.support.model import Raw, call, calls, refuse, say, sh


def summarising(request):
    return request.system.startswith("Summarise")


def test_a_full_context_is_compacted_and_no_result_is_hidden(agent, model):
    agent.configure(model={"context_window": 20_000})
    seen = []

    def respond(request):
        if summarising(request):
            return say("the summary")
        seen.extend(result.split()[0] for result in request.results)
        if not seen:
            return call("todo", todos=[{"content": "count up"}])
        return sh(f"echo n{len(seen)}; seq 10000 11500") if len(seen) < 14 else say("done")

    model.respond = respond
    turn = agent.run("Count for me")
    assert turn.reply == "done"
    assert seen[1:] == [f"n{n}" for n in range(1, 14)]
    assert max(request.size for request in model.requests) < 20_000 * 4
    digest = model.requests[-1].messages[1]["content"]
    assert all(part in digest for part in ("the summary", "Count for me", "count up"))
    assert sum(m["role"] == "tool" for m in agent.client.session(turn.session)["messages"]) == 14


def test_calls_stay_with_their_results_when_these_alone_pass_the_boundary(agent, model):
    agent.configure(model={"context_window": 20_000})
    step = calls(*[("terminal", {"command": f"echo n{n}; seq 10000 11500"}) for n in range(4)])
    model.respond = lambda request: say("the summary")
    session = agent.run("a" * 25_000).session
    model.in_order(step, lambda request: say("the summary" if summarising(request) else "done"))
    assert agent.run(session=session).reply == "done"
    last = model.requests[-1]
    assert summarising(model.requests[-2]) and "a" * 25_000 not in json.dumps(last)
    assert len(last.messages[-5]["tool_calls"]) == 4
    assert [result.split()[0] for result in last.results] == ["n0", "n1", "n2", "n3"]


def test_the_provider_saying_so_triggers_compaction(agent, model):
    overflow = Raw(status=400, body={"error": {"type": "exceed_context_size_error", "n_ctx": 60_000}})

    def respond(request):
        if summarising(request):
            return say("the summary")
        return overflow if len(json.dumps(request.messages)) > 60_000 else say("fine")

    model.respond = respond
    session = agent.run("a" * 25_000).session
    assert [agent.run(letter * 25_000, session=session).reply for letter in "bc"] == ["fine", "fine"]
    assert model.requests[-1].user.endswith("c" * 25_000)


def test_images_are_summarised_away_before_they_fill_the_workers_memory(agent, model):
    (agent.workspace / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n".ljust(3_750_000, b"a"))
    look = [("read_image", {"path": "a.png"})]
    model.in_order(calls(*look * 19), calls(*look * 2), say("the summary"), say("done"))
    assert agent.run(profile={"max_steps": 3}).reply == "done"
    assert [summarising(request) for request in model.requests] == [False, False, True, False]
    assert 10_000_000 < model.requests[-1].size < 11_000_000


def test_a_request_that_can_never_fit_fails_with_the_cause(agent, model):
    model.script(refuse(400, "This model's maximum context length is 4096 tokens"))
    turn = agent.run()
    assert turn.status == "failed" and "does not fit" in turn.error


def with_instructions(agent, model):
    """A session that is one long message short of a compaction."""
    agent.configure(model={"context_window": 20_000})
    session = None
    for number in range(6):
        session = agent.run(f"{'filler ' * 600}RULE-{number} {'filler ' * 600}", session=session).session
    return session


def test_a_summary_is_retried_like_any_call_and_sees_all_that_the_user_said(agent, model):
    session = with_instructions(agent, model)
    faults = [say(""), Raw(["[DONE]"]), refuse(503), refuse(429)]

    def respond(request):
        if not summarising(request):
            return say("fine")
        return faults.pop() if faults else say(" ".join(re.findall(r"RULE-\d", request.user)))

    model.respond = respond
    assert agent.run("a" * 12_000, session=session).reply == "fine"
    assert not faults and "A summary" in model.requests[-1].messages[1]["content"]
    assert set(re.findall(r"RULE-\d", json.dumps(model.requests[-1]))) == {f"RULE-{n}" for n in range(6)}


def test_a_summary_names_a_background_command_once(agent, model):
    model.script(sh("sleep 600", background=True), say("started"))
    session = agent.run().session
    model.script(say("the summary"))
    agent.client.request("POST", f"/v1/sessions/{session}/compress")
    [row] = agent.sql("SELECT digest FROM sessions WHERE id = %s", session)
    [command] = agent.sql("SELECT id FROM commands WHERE owner = %s", agent.owner)
    agent.use(call("process", action="kill", session_id=command["id"]), session=session)
    assert "Do not start them again" in row["digest"] and row["digest"].count("sleep 600") == 1


def test_without_a_summary_nothing_leaves_the_context(agent, model):
    session = with_instructions(agent, model)
    model.respond = lambda request: refuse(400, "not today") if summarising(request) else say("fine")
    assert "not today" in agent.run("a" * 12_000, session=session).error
    with pytest.raises(PerdureError, match="not today"):
        agent.client.request("POST", f"/v1/sessions/{session}/compress")
    assert agent.sql("SELECT digest FROM sessions WHERE id = %s", session) == [{"digest": ""}]


@pytest.mark.parametrize(("served", "writers"), [(True, {"cheap"}), (False, {"cheap", "scripted"})])
def test_a_cheaper_model_writes_the_summary_if_it_can(agent, model, served, writers):
    session = with_instructions(agent, model)
    agent.configure(agent={"summary_model": "cheap"})
    model.respond = lambda request: say("fine") if served or request["model"] != "cheap" else refuse(404)
    assert agent.run("a" * 12_000, session=session).reply == "fine"
    assert {request["model"] for request in model.requests if summarising(request)} == writers
    assert model.requests[-1]["model"] == "scripted"
