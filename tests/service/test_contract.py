"""Drives every route from the OpenAPI document with generated input, and holds each answer to its schema."""

import string
from urllib.parse import quote

import httpx2
import jsonschema
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from hypothesis_jsonschema import from_schema

from perdure.core.errors import UsageError
from perdure.service.app import build_app
from perdure.service.openapi import document
from perdure.service.parameters import OWNER_HEADER
from tests.support.model import say
from tests.support.operations import operations

DOCUMENT = document(build_app(runtime=None))
OPERATIONS = list(operations(DOCUMENT))
SKILL = "---\nname: tally\ndescription: Count things.\n---\nCount them."
# These would run a command, reach a host, write a file, fetch a model or wait, so they keep harmless values.
FIXED = {"setup": "", "check": "", "url": "nowhere", "path": "a", "wait": 0, "model": "scripted", "environment": {}}
ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(string.ascii_lowercase), inner, max_size=2),
    max_leaves=3,
)


def narrowed(schema, known, name=""):
    """A field with a well-known name may also take a value that exists, so that routes get past their look-ups."""
    if name in FIXED:
        return {"const": FIXED[name]}
    if "properties" in schema:
        fields = {each: narrowed(field, known, each) for each, field in schema["properties"].items()}
        return schema | {"properties": fields, "additionalProperties": False}
    if "items" in schema:
        return schema | {"items": narrowed(schema["items"], known), "maxItems": 2}
    if name in known:
        return {"anyOf": [{"enum": known[name]}, schema]}
    return schema


def generated(schema):
    """Field by field, which is far quicker than a whole large schema at once."""
    if "properties" not in schema:
        return from_schema(schema)
    fields = {name: generated(field) for name, field in schema["properties"].items()}
    required = {name: fields.pop(name) for name in schema.get("required", [])}
    return st.fixed_dictionaries(required, optional=fields)


@pytest.fixture
def http(agent):
    transport = httpx2.HTTPTransport(uds=str(agent.home.control_socket))
    headers = {OWNER_HEADER: agent.owner}
    with httpx2.Client(transport=transport, base_url="http://perdure", headers=headers, timeout=60) as client:
        yield client


@pytest.fixture
def known(agent, model, http):
    model.respond = lambda request: say("ok")
    turn = agent.run("the depot is in Lisbon")
    http.post("/v1/skills", json={"text": SKILL}).raise_for_status()
    batch = http.post("/v1/batches", json={"key": "one", "items": [{"prompt": "go"}]}).json()
    return {
        "session": [turn.session],
        "turn": [turn.turn],
        "sandbox": [turn.session],
        "name": ["tally"],
        "skill": ["tally"],
        "batch": [batch["id"]],
        "job": [http.post("/v1/jobs", json={"prompt": "go", "schedule": "@yearly"}).json()["id"]],
        "fact": [http.post("/v1/memory", json={"text": "The depot is in Lisbon."}).json()["id"]],
        "change": [http.get("/v1/learned").json()[0]["id"]],
        "run": [http.post("/v1/curator/runs").json()["id"]],
        "schedule": ["@yearly"],
        "text": [SKILL],
        "query": ["depot"],
        "platform": ["telegram"],
    }


def send(http, operation, arguments):
    query = {name: value for name, value in arguments.items() if name != "body" and value is not None}
    parts = {name: quote(str(query.pop(name)), safe="") for name in arguments if f"{{{name}}}" in operation.path}
    body = arguments.get("body")
    if operation.path == "/v1/skills/install" and isinstance(body, dict):
        body["source"] = "nowhere"
    with http.stream(operation.method, operation.path.format(**parts), params=query, json=body) as answer:
        if answer.headers.get("content-type") == "application/json":
            answer.read()
        return answer


def test_every_json_answer_has_a_schema():
    assert len(OPERATIONS) > 95
    vague = [str(each) for each in OPERATIONS if each.answers.get("application/json") == {}]
    untyped = [str(each) for each in OPERATIONS if each.answers.get("application/json", {}).get("additionalProperties")]
    assert vague == []
    assert untyped == ["GET /v1/openapi.json"]


def test_generated_requests_get_the_documented_answers_and_never_a_500(http, known):
    assert http.get("/v1/openapi.json").json() == DOCUMENT
    succeeded = set()
    for operation in sorted(OPERATIONS, key=lambda each: each.method == "DELETE"):
        schema = narrowed(operation.arguments, known)

        @settings(max_examples=12, deadline=None, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
        @given(st.just(operation), generated(schema), st.data())
        def drive(operation, arguments, data):
            body = arguments.get("body")
            if isinstance(body, dict) and data.draw(st.integers(0, 3)) == 3:
                names = sorted({*body, "unknown"} - {*FIXED, "profile", "items"})
                body[data.draw(st.sampled_from(names))] = data.draw(ANY_JSON)

            answer = send(http, operation, arguments)
            assert answer.status_code != 500, (str(operation), answer.text)
            if answer.is_error:
                jsonschema.validate(answer.json(), operation.error)
            elif answer.is_success:
                succeeded.add(str(operation))
                if "application/json" in operation.answers:
                    jsonschema.validate(answer.json(), operation.answers["application/json"])

        drive()
    assert len(succeeded) > 0.7 * len(OPERATIONS), sorted({*map(str, OPERATIONS)} - succeeded)


@pytest.mark.parametrize(
    ("method", "path", "content", "status", "code", "message"),
    [
        ("GET", "/v1/nothing", None, 404, "not_found", "There is no route GET /v1/nothing."),
        ("PUT", "/v1/sessions", None, 404, "not_found", "There is no route PUT /v1/sessions."),
        ("POST", "/v1/turns", "{", 400, "usage", "The request's body is not valid JSON."),
        ("POST", "/v1/turns", "", 400, "usage", "text: Field required"),
        ("POST", "/v1/turns", '{"text": "a", "txet": 1}', 400, "usage", "txet: Extra inputs are not permitted"),
        ("GET", "/v1/sessions?limit=0", None, 400, "usage", "limit: Input should be greater than or equal to 1"),
        ("GET", f"/v1/jobs/{'a' * 601}", None, 400, "usage", "A name in a route's path has up to 600 characters."),
    ],
)
def test_an_error_has_the_released_shape_and_status(http, method, path, content, status, code, message):
    answer = http.request(method, path, content=content)
    assert (answer.status_code, answer.json()) == (status, {"error": {"code": code, "message": message}})


def test_a_refused_request_frees_its_key_and_an_accepted_one_keeps_its_answer(http):
    headers = {"Idempotency-Key": "once"}
    assert http.post("/v1/memory", json={"text": ""}, headers=headers).status_code == 400
    first = http.post("/v1/memory", json={"text": "Tea, not coffee."}, headers=headers).json()
    assert first["result"] == "added"
    assert http.post("/v1/memory", json={"text": "Tea, not coffee."}, headers=headers).json() == first
    assert http.post("/v1/memory", json={"text": "Coffee."}, headers=headers).status_code == 409


def test_head_is_answered_like_get(http):
    assert http.head("/v1/health").status_code == 200


def test_a_time_in_no_possible_zone_is_a_mistake_of_the_callers(agent):
    time = "2026-01-01T00:00:00-22:49"
    message = {"session": "s", "role": "user", "content": "a", "time": time}
    for path, body in [("/v1/sessions/import", {"messages": [message]}), ("/v1/memory", {"text": "a", "time": time})]:
        with pytest.raises(UsageError, match="that far from UTC"):
            agent.client.request("POST", path, body)
