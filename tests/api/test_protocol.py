"""What programs see on the wire: headers, errors, the stream's framing and the OpenAPI document."""

import json
import re

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis_jsonschema import from_schema

from perdure.api import openapi
from perdure.api.messages import ChatCompletionRequest
from tests.support.model import refuse, say, sh
from tests.support.stack import until

COMPLETIONS = "/v1/chat/completions"
HELLO = {"messages": [{"role": "user", "content": "Hello"}]}


def event_data(response):
    return [line.removeprefix("data: ") for line in response.text.splitlines() if line.startswith("data: ")]


def test_a_body_is_read_as_json_whatever_its_content_type(serve):
    http = serve()
    for headers in ({}, {"content-type": "application/x-www-form-urlencoded"}, {"content-type": "text/plain"}):
        answer = http.post(COMPLETIONS, content=json.dumps(HELLO), headers=headers)
        assert answer.json()["choices"][0]["message"] == {"role": "assistant", "content": "ok"}


def test_errors_have_one_shape(agent, serve):
    http = serve()
    drawing = [{"type": "image_url", "image_url": {"url": "data:image/svg+xml;base64,AAAA"}}]
    with_drawing = {"messages": [{"role": "user", "content": drawing}, *HELLO["messages"]]}
    expected = [
        (http.post(COMPLETIONS), 400, "usage", "Invalid JSON"),
        (http.post(COMPLETIONS, content=b"\xff"), 400, "usage", "Invalid JSON"),
        (http.post(COMPLETIONS, content=b"null"), 400, "usage", "body: "),
        (http.post(COMPLETIONS, json={}), 400, "usage", "messages: Field required"),
        (http.post(COMPLETIONS, json=HELLO | {"n": 2}), 400, "usage", "n: Input should be 1"),
        (http.post(COMPLETIONS, json=with_drawing), 400, "usage", "messages.0.images.0.media_type: "),
        (http.post(COMPLETIONS, json=HELLO, headers={"x-perdure-session": "gone"}), 404, "not_found", ""),
        (http.get(COMPLETIONS), 404, "not_found", "There is no route"),
        (http.post("/health"), 404, "not_found", "There is no route"),
        (http.get("/docs"), 404, "not_found", "There is no route"),
        (http.get("/redoc"), 404, "not_found", "There is no route"),
    ]
    for response, status, code, opening in expected:
        error = response.json()["error"]
        assert (response.status_code, error["code"], error["type"]) == (status, code, code), error
        assert error["message"].startswith(opening)
    assert agent.client.sessions() == []


def test_head_is_answered(serve):
    http = serve()
    for path in ("/health", "/metrics", "/v1/models"):
        assert http.head(path).status_code == 200


def test_headers_choose_the_session_the_turn_and_the_owner(agent, serve):
    http = serve()
    first = http.post(COMPLETIONS, json=HELLO, headers={"idempotency-key": "once"})
    repeat = http.post(COMPLETIONS, json=HELLO | {"stream": True}, headers={"idempotency-key": "once"})
    assert repeat.headers["x-perdure-turn"] == first.headers["x-perdure-turn"]

    session = first.headers["x-perdure-session"]
    http.post(COMPLETIONS, json=HELLO, headers={"x-perdure-session": session})
    assert agent.client.sessions.get(session).turn_count == 2

    other = {"x-perdure-owner": f"{agent.owner}-other"}
    assert http.post(COMPLETIONS, json=HELLO, headers=other | {"x-perdure-session": session}).status_code == 404
    assert http.get("/v1/sessions", headers=other).json() == []


def test_a_stream_is_ascii_and_ends_with_done(model, serve):
    http = serve()
    model.script(say("a\u2028é"))
    response = http.post(COMPLETIONS, json=HELLO | {"stream": True})
    assert response.headers["content-type"].startswith("text/event-stream")
    assert "no-store" in response.headers["cache-control"]
    assert response.content.isascii()
    *chunks, done = event_data(response)
    choices = [json.loads(chunk)["choices"][0] for chunk in chunks]
    assert choices[0] == {"index": 0, "delta": {"role": "assistant", "content": ""}, "finish_reason": None}
    assert "".join(choice["delta"]["content"] for choice in choices[:-1]) == "a\u2028é"
    assert choices[-1] == {"index": 0, "delta": {}, "finish_reason": "stop"}
    assert done == "[DONE]"

    model.script(refuse(400, "bad model"))
    *_, failure, done = event_data(http.post(COMPLETIONS, json=HELLO | {"stream": True}))
    assert "bad model" in json.loads(failure)["error"]["message"]
    assert done == "[DONE]"


def test_a_silent_stream_is_kept_alive_and_its_turn_outlives_the_client(agent, model, serve):
    http = serve()
    model.script(sh("until [ -e released ]; do sleep 0.2; done"), say("done"))
    with http.stream("POST", COMPLETIONS, json=HELLO | {"stream": True}) as response:
        assert any(line.startswith(":") for line in response.iter_lines())
    (agent.home.path / "workspaces" / agent.owner / "released").touch()
    assert until(lambda: agent.client.turn(response.headers["x-perdure-turn"]).reply) == "done"


def test_answers_meet_their_schemas_in_the_document(serve):
    http = serve()
    document = http.get("/openapi.json").json()

    def check(answer, path, method="get", status="200", media_type="application/json"):
        schema = document["paths"][path][method]["responses"][status]["content"][media_type]["schema"]
        with_components = schema | {"components": document["components"]}
        jsonschema.validate(answer, with_components)
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate([], with_components)

    for path in ("/v1/models", "/v1/models/perdure", "/health", "/v1/health", "/openapi.json", "/v1/openapi.json"):
        check(http.get(path).json(), path)
    check(http.post(COMPLETIONS, json=HELLO).json(), COMPLETIONS, "post")
    check(http.post(COMPLETIONS, json={}).json(), COMPLETIONS, "post", "default")
    streamed = http.post(COMPLETIONS, json=HELLO | {"stream": True, "stream_options": {"include_usage": True}})
    for chunk in event_data(streamed)[:-1]:
        check(json.loads(chunk), COMPLETIONS, "post", media_type="text/event-stream")

    assert "422" not in document["paths"][COMPLETIONS]["post"]["responses"]
    operations = re.findall(r'"operationId": "(\w+)"', json.dumps(document))
    assert len(operations) == len(set(operations))


def test_no_body_that_the_schema_allows_is_a_server_error(serve):
    http = serve()
    bodies = from_schema(ChatCompletionRequest.model_json_schema())

    @settings(max_examples=40)
    @given(bodies, st.booleans())
    def check(body, ends_in_a_question):
        if ends_in_a_question:
            body["messages"] += HELLO["messages"]
        # 502 is a failed turn: the scripted model's answer meets no `response_format`.
        assert http.post(COMPLETIONS, json=body).status_code in (200, 400, 502)

    check()


def test_a_schema_name_that_both_documents_use_keeps_both_meanings():
    def reference(name):
        return {"$ref": f"#/components/schemas/{name}"}

    service = {
        "paths": {"/theirs": reference("Model")},
        "components": {"schemas": {"Model": {"type": "string"}, "ServeModel": {"type": "null"}}},
    }
    own = {
        "paths": {"/ours": reference("Model")},
        "components": {"schemas": {"Model": {"type": "integer"}, "List": {"anyOf": [reference("Model")]}}},
    }
    document = openapi.merged(service, own)
    assert document["paths"] == {"/theirs": reference("Model"), "/ours": reference("ServeServeModel")}
    assert document["components"]["schemas"] == {
        "Model": {"type": "string"},
        "ServeModel": {"type": "null"},
        "ServeServeModel": {"type": "integer"},
        "List": {"anyOf": [reference("ServeServeModel")]},
    }
