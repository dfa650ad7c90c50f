"""What each wire protocol must do, under its real SDK."""

import base64
import json
import ssl
import time
from dataclasses import replace

import httpx2
import pytest
import trustme

from perdure.llm.errors import (
    ContextOverflowError,
    KeyRefusedError,
    ModelError,
    ModelUnavailableError,
    RateLimitError,
    StalledError,
    UnreachableError,
)
from perdure.llm.models import Attempt
from perdure.llm.types import Image, Request, Tool, ToolResult, UserMessage
from tests.support.hosted.cache import marks_in
from tests.support.hosted.exchange import Answer, Refusal
from tests.support.hosted.server import APIS, KEY_OF, Hosted

every_api = pytest.mark.parametrize("api", APIS)
LOOK = Tool("look", "Look at a thing.", {"type": "object", "properties": {"at": {"type": "string"}}})
HELLO = Request("Be brief.", [UserMessage("Hello")], [LOOK], cache_key="k")


def after(request, reply):
    results = [ToolResult(call.id, call.name, f"saw {call.arguments}") for call in reply.calls]
    return replace(request, messages=[*request.messages, reply.message, *(results or [UserMessage("More")])])


@every_api
async def test_text_streams_and_parallel_calls_go_back_with_their_signed_reasoning(caller, hosted, api):
    model, pieces = caller.choice(**hosted.table(api)), []

    async def note(kind, text):
        pieces.append((kind, text))

    hosted.in_order(Answer("Looking.", [("look", {"at": "a"}), ("look", {"at": "é"})]), Answer("Done."))
    first = await caller.models.ask(model, HELLO, Attempt(note))
    second = await caller.models.ask(model, after(HELLO, first))
    assert [text for kind, text in pieces if kind == "text"] == ["Look", "ing."]
    assert [json.loads(call.arguments) for call in first.calls] == [{"at": "a"}, {"at": "é"}]
    assert (second.text, second.cut, hosted.refused) == ("Done.", "", [])
    asked = hosted.asked[1]
    assert (asked.system, asked.tools, asked.key) == ("Be brief.", ["look"], f"key-for-{api}")
    assert len(asked.results) == 2 and len(asked.signatures) == 1


@every_api
async def test_usage_has_the_cached_tokens_and_a_cost_that_allows_for_them(caller, hosted, api):
    model = caller.choice(**hosted.table(api))
    request = replace(HELLO, system="Be brief. " * 2000)
    first = await caller.models.ask(model, request)
    second = await caller.models.ask(model, after(request, first))
    assert (first.usage.prompt_tokens, first.usage.completion_tokens) == (hosted.asked[0].tokens, 50)
    assert (first.usage.cached_tokens, second.usage.cached_tokens) == (0, first.usage.prompt_tokens)
    assert 0 < second.usage.cost < first.usage.cost / 4


@every_api
async def test_an_image_and_a_reasoning_effort_arrive(caller, hosted, api):
    picture = b"\x89PNG\r\n\x1a\n\xff\xfe"
    message = UserMessage("What is it?", [Image("image/png", base64.b64encode(picture).decode())])
    await caller.models.ask(caller.choice(**hosted.table(api, reasoning_effort="high")), Request("", [message]))
    assert (hosted.asked[0].images, hosted.asked[0].user, hosted.asked[0].effort) == ([picture], "What is it?", "high")


@pytest.mark.parametrize("api", ["messages", "responses", "gemini"])
async def test_a_model_that_no_library_knows_keeps_its_signed_reasoning(caller, hosted, api):
    model = caller.choice(**hosted.table(api) | {"provider": "custom", "api": api, "name": "home-made"})
    hosted.in_order(Answer(calls=[("look", {})]))
    await caller.models.ask(model, after(HELLO, await caller.models.ask(model, HELLO)))
    assert len(hosted.asked[1].signatures) == 1 and hosted.asked[1].key == "none"


@pytest.mark.parametrize("api", ["chat", "messages"])
async def test_claudes_cache_is_hit_after_a_step_with_more_calls_than_it_looks_back(caller, hosted, api):
    model, request = caller.choice(**hosted.table(api)), HELLO
    hosted.in_order(Answer(calls=[("look", {"at": str(n)}) for n in range(30)]))
    for _ in range(4):
        request = after(request, await caller.models.ask(model, request))
    assert [asked.read for asked in hosted.asked[1:]] == [asked.tokens for asked in hosted.asked[:-1]]
    assert marks_in(hosted.asked[-1].body) == 3


async def test_only_claude_gets_marks_and_only_where_a_request_follows(caller, hosted):
    await caller.models.ask(caller.choice(**hosted.table("chat", name="moonshotai/kimi-k3")), HELLO)
    await caller.models.ask(caller.choice(**hosted.table("messages")), replace(HELLO, cache_key=""))
    await caller.models.ask(caller.choice(**hosted.table("messages", cache_marks=False)), HELLO)
    assert [marks_in(asked.body) for asked in hosted.asked] == [0, 0, 0]


@pytest.mark.parametrize("api", ["chat", "responses"])
async def test_openai_gets_the_cache_key_and_stores_nothing(caller, hosted, api):
    await caller.models.ask(caller.choice(**hosted.table("responses") | {"api": api}), HELLO)
    assert hosted.asked[0].body["prompt_cache_key"] == "k" and not hosted.asked[0].body.get("store", api != "chat")


@every_api
async def test_further_fields_reach_the_body(caller, hosted, api):
    await caller.models.ask(caller.choice(**hosted.table(api, extra_body={"novel": {"a": 1}})), HELLO)
    assert hosted.asked[0].body["novel"] == {"a": 1}


@every_api
@pytest.mark.parametrize(("ending", "cut"), [("length", "length"), ("filter", "content_filter")])
async def test_a_reply_that_is_cut_says_why(caller, hosted, api, ending, cut):
    hosted.in_order(Answer("Half of", ending=ending))
    reply = await caller.models.ask(caller.choice(**hosted.table(api)), HELLO)
    assert (reply.text, reply.cut) == ("Half of", cut)


@every_api
@pytest.mark.parametrize("ending", ["broken", "overloaded"])
async def test_a_stream_that_breaks_is_worth_retrying_and_is_billed(caller, hosted, api, ending):
    hosted.in_order(Answer("Half of", [("look", {})], ending=ending))
    attempt = Attempt()
    with pytest.raises(ModelUnavailableError):
        await caller.models.ask(caller.choice(**hosted.table(api)), HELLO, attempt)
    assert attempt.in_flight and len(hosted.asked) == 1


@every_api
async def test_keep_alive_traffic_does_not_hold_off_the_timeout(caller, hosted, api):
    idle = {"messages": 'event: ping\ndata: {"type": "ping"}\n\n', "gemini": "data: {}\n\n"}

    def keep_alive(send):
        for _ in range(600):
            send(idle.get(api, ": still here\n\n"))
            time.sleep(0.1)

    model = caller.choice(**hosted.table(api))
    await caller.models.ask(model, HELLO)  # so that the time is not spent on imports
    hosted.in_order(Answer("Half of", pause=keep_alive))
    with pytest.raises(StalledError, match=r"model\.timeout"):
        await caller.models.ask(model.model_copy(update={"timeout": 0.5}), HELLO)


@every_api
@pytest.mark.parametrize(
    ("refusal", "kind", "said"),
    [
        (Refusal("bad key", 401), KeyRefusedError, "_API_KEY to a valid key"),
        (Refusal("slow down", 429, retry_after="7"), RateLimitError, "slow down"),
        (Refusal("The model `x` does not exist", 404), ModelError, "perdure model"),
        (Refusal("overloaded", 503), ModelUnavailableError, "overloaded"),
        (
            Refusal("The input token count (9000) exceeds the maximum number of tokens allowed (8192)."),
            ContextOverflowError,
            "9000",
        ),
    ],
    ids=["key", "limit", "model", "outage", "overflow"],
)
async def test_a_refusal_is_sorted_and_explained_and_not_billed(caller, hosted, api, refusal, kind, said):
    hosted.in_order(refusal)
    attempt = Attempt()
    with pytest.raises(kind, match=said) as caught:
        await caller.models.ask(caller.choice(**hosted.table(api)), HELLO, attempt)
    assert (len(hosted.asked), attempt.in_flight) == (1, False)
    assert getattr(caught.value, "window", 8192) == 8192
    assert refusal.status != 429 or caught.value.retry_after == 7


@every_api
async def test_keys_take_turns_on_a_rate_limit_and_the_one_that_works_stays(caller, hosted, api, monkeypatch):
    monkeypatch.setenv(f"{KEY_OF[api]}_2", "second-key")

    def respond(asked):
        if asked.key != "second-key":
            raise Refusal("slow down", 429)
        return Answer("ok")

    hosted.respond = respond
    for _ in range(2):
        await caller.models.ask(caller.choice(**hosted.table(api)), HELLO)
    assert [asked.key for asked in hosted.asked] == [f"key-for-{api}", "second-key", "second-key"]


@every_api
async def test_a_model_on_this_machine_is_reached_past_any_proxy(caller, hosted, api, monkeypatch):
    for variable in ("ALL_PROXY", "http_proxy", "HTTP_PROXY"):
        monkeypatch.setenv(variable, f"{'socks5' if variable == 'ALL_PROXY' else 'http'}://127.0.0.1:1")
    assert (await caller.models.ask(caller.choice(**hosted.table(api)), HELLO)).text == "ok"


@pytest.mark.parametrize(
    ("proxy", "kind", "said"),
    [("socks5://127.0.0.1:1", UnreachableError, "not answering"), ("socks://127.0.0.1:1", ModelError, "ALL_PROXY")],
)
async def test_another_host_is_reached_only_through_the_proxy(caller, monkeypatch, proxy, kind, said):
    monkeypatch.setenv("ALL_PROXY", proxy)
    with pytest.raises(kind, match=said):
        await caller.models.ask(caller.choice(base_url="http://model.invalid/v1", name="m"), HELLO)


@every_api
async def test_an_unknown_authority_fails_at_once_and_can_be_named(caller, api):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(caller.home.path / "own.pem")
    secure = Hosted(context)
    try:
        with pytest.raises(ModelError, match=r"certificate .* model\.ca_file") as caught:
            await caller.models.ask(caller.choice(**secure.table(api)), HELLO)
        assert not isinstance(caught.value, ModelUnavailableError)
        assert (await caller.models.ask(caller.choice(**secure.table(api, ca_file="own.pem")), HELLO)).text == "ok"
    finally:
        secure.close()


async def test_openai_at_an_address_that_has_no_responses_goes_on_over_chat(caller, model):
    chosen = caller.choice(provider="openai", base_url=model.url, name="own")
    assert (await caller.models.ask(chosen, HELLO)).text == "ok"
    with pytest.raises(ModelError, match=r"404.*model\.api"):
        await caller.models.ask(chosen.model_copy(update={"api": "responses"}), HELLO)


CALL = {"type": "tool_use", "id": "a", "name": "look", "input": {}}
MARKED = {"type": "text", "text": "a", "cache_control": {"type": "ephemeral"}}
UNSIGNED_CALL = [
    {"role": "model", "parts": [{"functionCall": {"name": "look"}}]},
    {"role": "user", "parts": [{"functionResponse": {"name": "look", "response": {}}}]},
]


@pytest.mark.parametrize(
    ("path", "body", "said"),
    [
        ("v1/messages", {"messages": [{"role": "user", "content": [MARKED] * 5}]}, "maximum of 4"),
        ("v1/messages", {"messages": [{"role": "assistant", "content": [CALL]}]}, "without `tool_result`"),
        ("v1/messages", {"messages": [{"role": "assistant", "content": [{"type": "thinking"}]}]}, "signature"),
        ("v1/responses", {"input": [{"type": "function_call", "call_id": "a"}]}, "No tool output"),
        ("v1/responses", {"input": [{"type": "function_call", "call_id": "a", "id": "fc_1"}]}, "'reasoning' item"),
        ("v1beta/models/m:streamGenerateContent", {"contents": UNSIGNED_CALL}, "missing a thought_signature"),
        ("v1beta/models/m:streamGenerateContent", {"contents": UNSIGNED_CALL[:1]}, "function response turn"),
    ],
)
def test_the_stand_ins_refuse_what_the_services_do(hosted, path, body, said):
    response = httpx2.post(f"{hosted.root}/{path}", json={"model": "m", "max_tokens": 1} | body, trust_env=False)
    assert response.status_code == 400 and said in response.json()["error"]["message"]
