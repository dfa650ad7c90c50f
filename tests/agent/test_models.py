"""Whole turns on the hosted providers' protocols."""

import base64
import json
from itertools import pairwise

import pytest

from tests.support.hosted.exchange import Answer, Refusal, unmarked
from tests.support.hosted.server import APIS, KEY_OF, PROVIDER_OF
from tests.support.model import Raw, delta, echo_results, refuse, say, sh
from tests.support.stack import until

every_api = pytest.mark.parametrize("api", APIS)
PICTURE = {"media_type": "image/png", "data": base64.b64encode(b"\x89PNG\r\n\x1a\npicture").decode()}


def use(agent, hosted, api, **more):
    agent.home.dotenv.write_text("".join(f"{variable}=key-for-{each}\n" for each, variable in KEY_OF.items()))
    agent.settings["model"] = hosted.table(api, **more)
    agent.configure()


def echo(*words):
    return Answer("On it.", [("terminal", {"command": f"echo {word}"}) for word in words])


def two_commands_then_their_output(asked):
    return Answer(" ".join(each.strip() for each in asked.results)) if asked.results else echo("a", "b")


@every_api
def test_the_prefix_holds_from_step_to_step_from_turn_to_turn_and_into_the_review(agent, hosted, api):
    use(agent, hosted, api)
    hosted.respond = two_commands_then_their_output
    first = agent.run("one", images=[PICTURE])
    agent.configure(learning={"review": "always"})
    second = agent.run("two", session=first.session)
    until(lambda: len(hosted.asked) >= 5)
    asked = hosted.asked[:5]
    assert (first.reply, second.reply, hosted.refused) == ("a b", "a b", [])
    assert "private review" in asked[4].user and len(asked[4].signatures) == 4 and len(asked[4].images) == 1
    for earlier, later in pairwise(asked):
        assert json.dumps(unmarked(later.blocks[: len(earlier.blocks)])) == json.dumps(unmarked(earlier.blocks))
    assert len({each.body.get("prompt_cache_key") for each in asked}) == 1
    assert second.usage["cached_tokens"] == asked[1].tokens + asked[2].tokens and second.usage["cost"] > 0


def test_a_session_goes_through_every_protocol_and_each_gets_only_its_own_reasoning(agent, hosted):
    hosted.respond, session = two_commands_then_their_output, None
    for api in (*APIS, *APIS):
        use(agent, hosted, api)
        turn = agent.run(f"now {api}", session=session)
        session = turn.session
        assert turn.reply == "a b", turn.error
    assert hosted.refused == []
    assert [len(asked.signatures) for asked in hosted.asked] == [0, 1] * 4 + [2, 3] * 4


def test_a_chat_switches_protocol_by_naming_a_fallback(agent, hosted):
    use(agent, hosted, "responses", fallbacks=[hosted.table("messages", name="claude-haiku-5-5")])
    hosted.respond = two_commands_then_their_output
    said = agent.cli(input="one\n/model anthropic/claude-haiku-5-5\ntwo\n").stdout
    assert said.count("a b") == 2 and hosted.refused == []
    assert [asked.api for asked in hosted.asked] == ["responses"] * 2 + ["messages"] * 2


def test_a_fallback_takes_over_on_another_protocol_between_a_call_and_its_result(agent, hosted):
    use(agent, hosted, "messages", fallbacks=[hosted.table("gemini")])
    hosted.in_order(echo("a"), Refusal("Your credit balance is too low"), two_commands_then_their_output)
    assert agent.run().reply == "a"
    assert ([asked.api for asked in hosted.asked], hosted.refused) == (["messages", "messages", "gemini"], [])


@every_api
def test_a_summary_leaves_no_signature_that_is_refused(agent, hosted, api):
    use(agent, hosted, api, context_window=14_000)
    steps = iter(range(6))

    def respond(asked):
        if asked.system.startswith("Summarise"):
            return Answer("the summary")
        step = next(steps, None)
        return Answer("done") if step is None else Answer(calls=[("terminal", {"command": f"seq {step} 1400"})])

    hosted.respond = respond
    assert (agent.run().reply, hosted.refused) == ("done", [])
    assert "the summary" in hosted.asked[-1].said[0][1]


@every_api
def test_reasoning_that_is_refused_is_left_out_from_then_on(agent, hosted, api):
    use(agent, hosted, api)
    hosted.respond = two_commands_then_their_output
    session = agent.run().session
    agent.home.dotenv.write_text(f"{KEY_OF[api]}=another-account\n")
    turn = agent.run(session=session)
    assert (turn.reply, len(hosted.refused), len(hosted.asked[-1].signatures)) == ("a b", 1, 1)
    assert "without the model's earlier reasoning" in agent.events(turn, "notice")[0].data["text"]


def test_the_turn_has_the_window_that_the_server_gives(agent, hosted):
    use(agent, hosted, "chat", name="somebody/new")
    hosted.windows = {"somebody/new": 1_000_000}
    assert agent.events(agent.run(), "start")[0].data["context_window"] == 1_000_000
    assert agent.client.get("/v1/setup")["context_window"] == 1_000_000


def test_a_small_window_alone_keeps_the_whole_agent(agent, model):
    agent.run()
    agent.configure(model={"context_window": 8000})
    assert "PATH=." not in agent.use(sh("echo PATH=$PATH"))[0] and ":.:" not in model.requests[-1].results[0] + ":"
    assert (model.requests[-1].tools, model.requests[-1].system) == (model.requests[0].tools, model.requests[0].system)


@pytest.mark.parametrize("said", ["unknown variant `image_url`, expected `text`", "content must be a string"])
def test_a_refused_image_is_left_out_and_the_user_is_told(agent, model, said):
    model.respond = lambda request: refuse(400, said) if "image_url" in json.dumps(request) else say("seen no image")
    turn = agent.run("look", images=[PICTURE])
    assert turn.reply == "seen no image" and "An image is left out" in model.requests[-1].user
    assert "without its images" in agent.events(turn, "notice")[0].data["text"]
    assert (agent.run("and now?", session=turn.session).status, len(model.requests)) == ("completed", 3)


def test_a_refusal_for_another_cause_keeps_the_images(agent, model):
    model.script(refuse(400, "account under review"))
    turn = agent.run("look", images=[PICTURE])
    model.script(say("ok"))
    agent.run(session=turn.session)
    assert "account under review" in turn.error and "image_url" in json.dumps(model.requests[-1])


def alternating(respond):
    """As Mistral's chat template checks it: calls and their results aside, user and assistant take turns."""

    def checked(request):
        roles = [m["role"] for m in request.messages[1:] if m["role"] != "tool" and "tool_calls" not in m]
        if any(role != ("user", "assistant")[at % 2] for at, role in enumerate(roles)):
            return refuse(400, "conversation roles must alternate user/assistant/user/assistant/...")
        return respond(request)

    return checked


@pytest.mark.parametrize("steps", [0, 1])
def test_a_message_after_a_failed_turn_suits_a_server_that_wants_roles_to_alternate(agent, model, steps):
    model.script(*[sh("true")] * steps, refuse(400))
    session = agent.run("first").session
    model.respond = alternating(lambda request: say("answered"))
    assert (agent.run("second", session=session).reply, len(model.requests)) == ("answered", steps + 2)


def test_steering_suits_such_a_server_too(agent, model):
    waits = sh("touch begun; until [ -e go ]; do sleep 0.05; done")
    model.respond = alternating(lambda request: say("steered") if "turn left" in request.user else waits)
    turn = agent.submit()
    until((agent.workspace / "begun").exists)
    agent.submit("turn left", session=turn.session, mode="steer")
    (agent.workspace / "go").touch()
    assert agent.wait(turn).reply == "steered"


def test_three_empty_replies_fail_the_turn_and_are_counted(agent, model):
    model.in_order(refuse(500), say(""), say(" "), say("<think>hm</think>"), say("too late"))
    turn = agent.run()
    assert (turn.status, turn.usage["prompt_tokens"]) == ("failed", 300) and "empty replies" in turn.error


@pytest.mark.parametrize("finish", ["length", "content_filter", "sensitive"])
def test_a_cut_reply_says_so_in_its_own_text_and_one_with_no_text_fails(agent, model, finish):
    model.in_order(Raw([delta(finish, content="Half of"), "[DONE]"]), Raw([delta(finish), "[DONE]"]))
    turn = agent.run()
    assert turn.reply.startswith("Half of\n\n[The reply was cut off ")
    assert agent.events(turn, "message")[0].data["text"] == turn.reply
    assert "cut off" in agent.run().error


def test_a_call_that_is_sent_twice_runs_once(agent, model):
    twice = sh("echo ran >> log")
    model.script(Raw([*twice.chunks[:2], *twice.chunks[1:]]), say("ok"))
    assert agent.run().reply == "ok" and (agent.workspace / "log").read_text() == "ran\n"


def test_a_call_written_as_text_is_run_or_sent_back(agent, model):
    written = '<tool_call>{"name": "terminal", "arguments": {"command": "echo ran"}}</tool_call>'
    model.in_order(say(f"Let me look. {written}"), say(written), echo_results)
    assert agent.run().reply == "ran\n"
    assert "written as text" in model.requests[1].user
    model.in_order(say(f"Let me look. {written}"))
    assert "tool calls as text" in agent.run().error


@every_api
def test_setup_and_doctor_make_a_real_request_with_tools(fresh, hosted, api):
    fresh.home.config.unlink()
    hosted.in_order(Answer(calls=[("report", {"status": "OK"})]))
    flags = ["--provider", PROVIDER_OF[api], "--base-url", hosted.table(api)["base_url"], "--key-stdin"]
    done = fresh.cli("setup", *flags, input="typed-key\n")
    assert (
        "answers" in done.stdout and "a million tokens" in done.stdout and "[budget]" in fresh.home.config.read_text()
    )
    assert [(asked.api, asked.key, asked.tools) for asked in hosted.asked] == [(api, "typed-key", ["report"])]
    hosted.in_order(Refusal("this model does not support tools"))
    (found,) = (check for check in fresh.json("doctor", code=1) if not check["ok"])
    assert found["check"] == "model" and "Perdure needs tools" in found["detail"]


def test_setup_names_a_wrong_key_model_or_address_in_one_line_and_saves_nothing(fresh, hosted):
    def problem(*flags):
        done = fresh.cli("setup", "--model", "llama-3.4", "--key-stdin", *flags, input="typed-secret-key\n", code=1)
        (line,) = done.stderr.splitlines()
        return line

    fresh.home.config.unlink()
    hosted.windows = {"llama-3.3": 9000}
    hosted.in_order(Refusal("typed-secret-key is wrong", 401), Refusal("model 'llama-3.4' not found", 404))
    assert problem("--base-url", f"{hosted.root}/v1").endswith(
        "[redacted] is wrong. Set PERDURE_API_KEY to a valid key."
    )
    assert problem("--base-url", f"{hosted.root}/v1").endswith("The server has 'llama-3.3'.")
    assert "usually ends in /v1" in problem("--base-url", hosted.root)
    assert "Check the address" in problem("--base-url", "http://127.0.0.1:1/v1")
    assert "Start model.base_url with http://" in problem("--base-url", hosted.root.replace("http", "https"))
    assert not fresh.home.config.exists() and not fresh.home.dotenv.exists()


def test_ollama_gets_the_whole_agent_and_never_a_prompt_that_it_would_cut(agent, model):
    agent.settings["model"] = {"provider": "ollama", "name": "m", "base_url": model.url}
    agent.configure()
    assert "OLLAMA_CONTEXT_LENGTH" in agent.events(agent.run(), "notice")[0].data["text"]
    assert "delegate_task" in model.requests[0].tools and "Risky actions" in model.requests[0].system
    assert "OLLAMA_CONTEXT_LENGTH" in agent.run("word " * 5000).error and len(model.requests) == 1


def test_a_stack_starts_behind_a_socks_proxy_and_reaches_its_own_machine_directly(fresh):
    proxies = {"ALL_PROXY": "socks5://127.0.0.1:1", "http_proxy": "http://127.0.0.1:1"}
    assert fresh.json("run", "hi", env=proxies)["reply"] == "ok"


def test_a_wait_of_hours_is_stated_and_does_not_hold_up_the_next_turn(agent, model):
    model.in_order(refuse(429, "slow down", retry_after="7200"), say("back"))
    assert "a wait of 2.0 hours" in agent.run().error
    assert agent.client.wait(agent.submit().turn, timeout=45).reply == "back"
