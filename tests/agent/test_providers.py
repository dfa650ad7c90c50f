"""The ways in which providers and models misbehave, each through a whole turn."""

import json

import pytest

from tests.support.model import Raw, ScriptedModel, calls, delta, echo_results, refuse, say, sh


def piece(arguments, index=0, name="terminal", **more):
    return delta(tool_calls=[{"index": index, "function": {"name": name, "arguments": arguments}, **more}])


def ending(*chunks):
    return Raw([*chunks, delta("tool_calls"), "[DONE]"])


@pytest.mark.parametrize(
    "fault",
    [
        Raw([delta(content="half-made"), piece('{"cmd":"l', id="a")]),
        Raw([piece('{"cmd":"l', id="a"), "[DONE]"]),
        Raw(["[DONE]"]),
        Raw([delta(content="half-made"), {"choices": [], "error": {"message": "overloaded"}}]),
        refuse(500),
        refuse(429, retry_after="1"),
    ],
    ids=["cut", "cut-then-done", "only-done", "error-chunk", "500", "429"],
)
def test_a_passing_fault_is_retried_and_nothing_of_it_is_stored(agent, model, fault):
    model.in_order(fault, say("whole"))
    turn = agent.run()
    assert turn.reply == "whole"
    assert [m["content"] for m in agent.client.session(turn.session)["messages"]] == ["go", "whole"]
    assert [event.data["text"] for event in agent.events(turn, "message")] == ["whole"]
    assert not agent.events(turn, "call")
    assert "Waiting" in agent.events(turn, "notice")[0].data["text"]


def test_retry_after_sets_the_wait(agent, model):
    model.script(refuse(429, retry_after="90"))
    turn = agent.submit()
    notice = next(event for event in agent.client.follow(turn.turn) if event.kind == "notice")
    assert "Waiting 90 s" in notice.data["text"]
    assert agent.client.stop(turn.turn).status == "cancelled"
    assert len(model.requests) == 1


def test_a_permanent_error_fails_at_once_with_its_cause(agent, model):
    model.in_order(refuse(400, "no such model"), refuse(401, "no such account"))
    turn = agent.run()
    assert turn.status == "failed" and "no such model" in turn.error
    result = agent.json("run", "hi", code=1)
    assert result["status"] == "failed" and "no such account" in result["error"]
    assert len(model.requests) == 2


def test_a_fallback_takes_over_after_the_outage_and_gets_no_foreign_reasoning(agent, model):
    spare = ScriptedModel()
    agent.configure(model={"outage_seconds": 0.4, "fallbacks": [{"base_url": spare.url, "name": "spare"}]})
    model.in_order(calls(("terminal", {"command": "echo a"}), reasoning_content="mine"), refuse(503))
    turn = agent.run()
    spare.close()
    assert (turn.reply, len(model.requests), spare.requests[0]["model"]) == ("ok", 3, "spare")
    assert "mine" not in json.dumps(spare.requests[0].messages[1:])


@pytest.mark.parametrize(
    "reply",
    [
        ending(piece('{"command": "echo 1"}', id="a"), piece('{"command": "echo 2"}', id="b")),
        ending(piece('{"command": "echo 1"}'), piece('{"command": "echo 2"}', index=1)),
        ending(piece({"command": "echo 1"}, id="a"), piece({"command": "echo 2"}, index=1, id="b")),
        ending(piece('{"command": "echo 1",}', id="a"), piece("{'command': 'echo 2'}", index=1, id="a")),
    ],
    ids=["all-at-index-0", "no-ids", "object-arguments", "slips"],
)
def test_bent_calls_each_run_and_are_replayed_validly(agent, model, reply):
    model.script(reply, echo_results)
    assert agent.run().reply.split() == ["1", "2"]


def test_every_step_may_use_the_same_id(agent):
    assert [r.strip() for r in agent.use(sh("echo 1"), sh("echo 2"), sh("echo 3"))] == ["1", "2", "3"]


def test_reasoning_and_unknown_fields_go_back_to_their_provider_after_a_restart(agent, model):
    first = piece('{"command": "true"}', id="a", extra_content={"signature": "s"})
    model.in_order(
        ending(delta(reasoning_content="let me "), delta(reasoning_content="see", novel=[1]), first), say("ok")
    )
    turn = agent.run()
    agent.stack.kill("worker")
    agent.run(session=turn.session)
    replayed = model.requests[-1].messages[2]
    assert (replayed["reasoning_content"], replayed["novel"]) == ("let me see", [1])
    assert replayed["tool_calls"][0]["extra_content"] == {"signature": "s"}


def test_usage_in_a_chunk_without_choices_is_recorded(agent, model):
    usage = {"prompt_tokens": 7, "completion_tokens": 3, "cost": 0.5, "prompt_tokens_details": {"cached_tokens": 2}}
    model.script(Raw([delta("stop", content="a"), {"choices": [], "usage": usage}, "[DONE]"]))
    used = agent.run().usage
    assert (used["prompt_tokens"], used["completion_tokens"], used["cached_tokens"], used["cost"]) == (7, 3, 2, 0.5)


def test_broken_arguments_are_explained_and_never_replayed(agent, model):
    model.script(ending(piece('{"a":', id="a")), echo_results)
    turn = agent.run()
    assert "not a valid JSON object" in turn.reply
    assert model.requests[1].messages[2]["tool_calls"][0]["function"]["arguments"] == "{}"
    assert len(model.requests) == 2


def test_nul_and_lone_surrogates_are_stored_as_replacement_characters(agent):
    assert agent.use(sh("printf 'a\\0b'"), sh("printf 'c\ud800d'"), text="e\0f") == ["a\ufffdb", "c\ufffdd"]


def test_a_model_that_repeats_a_failing_call_is_told_and_then_stopped(agent, model):
    model.script(sh("false"))
    turn = agent.run()
    assert (turn.status, len(model.requests)) == ("failed", 6)
    assert "loop" in turn.error
    assert ["repeating" in request.results[0] for request in model.requests[1:]] == [False, False, True, True, True]


def test_rerunning_a_failing_test_between_changes_is_no_loop(agent, model):
    model.script(*[step for n in range(8) for step in (sh(f"echo {n}"), sh("false"))], say("done"))
    assert agent.run().reply == "done"


def test_a_huge_result_is_capped_and_the_rest_can_be_read(agent, model):
    agent.configure(model={"context_window": 32_000})

    def read_on(request):
        call_id = request.results[0].split('call="')[1].split('"')[0]
        return calls(("read_output", {"call": call_id, "offset": 250_000}))

    capped, middle = agent.use(sh("seq 100000 171500"), read_on)
    assert len(capped) < 17_000 and capped.startswith("100000") and capped.endswith("171500\n")
    assert "135715" in middle and "135715" not in capped


def test_a_key_reaches_the_provider_and_nothing_else(agent, model):
    key = "planted-0123456789"
    (agent.workspace / "leak").write_text(key)
    model.script(sh("env; cat leak"), echo_results)
    result = agent.json("run", f"my key is {key}", env={"PERDURE_API_KEY": key})
    assert model.requests[0].headers["authorization"] == f"Bearer {key}"
    assert result["reply"].endswith("[redacted]") and "PERDURE_API_KEY" not in result["reply"]
    assert key not in json.dumps(model.requests)
    for table in ("turns", "messages", "tool_calls", "events", "sessions"):
        assert not agent.sql(f"SELECT 1 FROM {table} t WHERE t::text LIKE %s", f"%{key}%")
