import json
import threading

import openai
import pytest
from hypothesis import given
from hypothesis import strategies as st
from prometheus_client.parser import text_string_to_metric_families

from perdure import SyncClient
from perdure.client import Event
from perdure.streaming import GrowingText
from tests.support.model import Raw, delta, echo_results, refuse, say, sh


def test_the_openai_client_drives_turns(agent, model, serve, token):
    client = openai.OpenAI(base_url=str(serve().base_url.join("/v1")), api_key=token)
    assert [each.id for each in client.models.list()] == ["perdure"]
    model.script(sh("echo $((6*7))"), echo_results)
    said = [{"role": "system", "content": "Be terse."}, {"role": "user", "content": "a"}]
    said += [{"role": "assistant", "content": "b"}, {"role": "user", "content": [{"type": "text", "text": "c"}]}]
    whole = client.chat.completions.create(model="perdure", messages=said)
    assert "42" in whole.choices[0].message.content and whole.usage.total_tokens == 220
    assert "Be terse." in model.requests[0].system
    assert [m["content"][:1] for m in model.requests[0].messages[1:]] == ["a", "b", "c"]

    seen, early, chunks = threading.Event(), [], []
    pieces = [part for _ in range(200) for part in (delta(content="la"), lambda: seen.wait(0.2))]
    model.script(
        sh("until [ -e following ]; do sleep 0.1; done"),
        Raw([*pieces, lambda: early.append(seen.is_set()), delta("stop"), "[DONE]"]),
    )
    said += [{"role": "assistant", "content": whole.choices[0].message.content}, {"role": "user", "content": "d"}]
    options = {"stream": True, "stream_options": {"include_usage": True}}
    for chunk in client.chat.completions.create(model="x", messages=said, **options):
        chunks.append(chunk)
        (agent.home.path / "workspaces" / agent.owner / "following").touch()
        if chunk.choices and chunk.choices[0].delta.content:
            seen.set()
    assert "".join(each.choices[0].delta.content or "" for each in chunks[:-1]) == "la" * 200
    assert early == [True], "text arrived while the model was still writing"
    assert chunks[-2].choices[0].finish_reason == "stop" and chunks[-1].usage
    assert len(agent.client.sessions()) == 1, "the conversation was recognised"

    model.script(sh("sudo true"), echo_results)
    client.chat.completions.create(model="perdure", messages=said[1:2])
    assert agent.sql("SELECT FROM commands WHERE owner = %s AND command LIKE 'sudo%%'", agent.owner) == []

    model.script(refuse(400, "bad model"))
    for stream in (False, True):
        before = len(agent.client.sessions())
        with pytest.raises(openai.APIError, match="bad model"):
            list(client.chat.completions.create(model="perdure", messages=said[1:2], stream=stream))
        assert len(agent.client.sessions()) == before + 1, "a failed turn is not run again"
    with pytest.raises(openai.BadRequestError, match="last message"):
        client.chat.completions.create(model="perdure", messages=said[:3])


def test_native_routes_resume_and_take_effect_once(agent, model, serve, token):
    http = serve()
    model.script(sh("echo one"), sh("echo two"), say("done"))
    first, again = (http.post("/v1/turns", json={"text": "go"}, headers={"idempotency-key": "k"}).json() for _ in "ab")
    assert first["turn"] == again["turn"]
    got = []
    while not got or got[-1]["kind"] != "end":  # the connection is dropped after every stored event
        last = {"last-event-id": str(got[-1]["id"] if got else 0)}
        with http.stream("GET", f"/v1/turns/{first['turn']}/events", headers=last) as response:
            items = (json.loads(line[6:]) for line in response.iter_lines() if line.startswith("data: "))
            got.append(next(item for item in items if item["id"]))
    stored = agent.sql("SELECT id FROM events WHERE turn_id = %s ORDER BY id", first["turn"])
    assert [each["id"] for each in got] == [row["id"] for row in stored] and len(got) >= 9

    path, key = f"/v1/sessions/{first['session']}", {"idempotency-key": "b"}
    assert len({http.post(f"{path}/branch", json={}, headers=key).json()["id"] for _ in "ab"}) == 1
    assert http.post(f"{path}/undo", headers=key).status_code == 409
    with SyncClient(url=str(http.base_url), token=token, owner=agent.owner) as remote:
        assert remote.run("more", session=first["session"]).reply == "done"

    families = {each.name: each for each in text_string_to_metric_families(http.get("/metrics").text)}
    assert {s.labels["status"]: s.value for s in families["perdure_turns"].samples}["completed"] == 2
    assert http.get("/health").json()["status"] == "ok"
    document = http.get("/openapi.json").json()
    assert {"/v1/chat/completions", "/v1/turns/{turn}/events", "/v1/approvals"} <= set(document["paths"])
    for reference in json.dumps(document).split('"$ref": "#/components/schemas/')[1:]:
        assert reference.partition('"')[0] in document["components"]["schemas"]


def test_the_token_the_size_and_the_rate_are_enforced(agent, serve):
    agent.configure(server={"max_body_bytes": 1000, "requests_per_minute": 5})
    http = serve()
    for path in ("/health", "/metrics", "/openapi.json", "/v1/models", "/v1/sessions", "/nothing"):
        assert http.get(path, headers={"authorization": "Bearer wrong"}).status_code == 401
    assert http.post("/v1/turns", json={"text": "x" * 1000}).status_code == 413
    assert http.post("/v1/chat/completions", content=iter([b"x" * 600] * 2)).status_code == 413
    assert http.post("/v1/chat/completions", content=b"{").status_code == 400
    assert any(http.get("/v1/models").status_code == 429 for _ in range(30))
    assert agent.client.sessions() == []


@given(st.lists(st.tuples(st.lists(st.text("abc", min_size=1), max_size=4), st.integers(0, 15)), max_size=4))
def test_streamed_text_equals_the_stored_text_whichever_pieces_are_lost(steps):
    text, out = GrowingText(), ""
    for step, (pieces, lost) in enumerate(steps):
        for n, piece in enumerate(pieces):
            if not lost >> n & 1:
                live = {"attempt": str(step), "offset": len("".join(pieces[:n])), "text": piece}
                out += text.add(Event(None, "t", "text", live))
        out += text.add(Event(step + 1, "t", "message", {"text": "".join(pieces)}))
    assert out == "\n\n".join("".join(pieces) for pieces, _ in steps if pieces)
