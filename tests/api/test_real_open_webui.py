"""A real Open WebUI in front of `perdure serve`, both with their default settings. The model is scripted."""

import json
import threading

import pytest

from perdure.api.client_calls import ClientCall
from tests.api.open_webui import Chat, first_user, running_open_webui
from tests.support.model import Raw, delta, echo_results, refuse, say, sh
from tests.support.stack import until

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]

TASK_ANSWERS = {"title": "Six Sevens", "tags": ["Sums"], "follow_ups": ["And seven eights?"]}
TIDE_TOOL = '''
class Tools:
    def high_tide(self, harbour: str) -> str:
        """When the tide is next high."""
        return f"High tide at {harbour} is at 06:40."
'''


@pytest.fixture
def page(serve, token, tmp_path):
    api_url = str(serve().base_url.join("/v1"))
    with running_open_webui(tmp_path / "open-webui", api_url, token) as address, first_user(address) as signed_in:
        yield signed_in


def is_task(request):
    return request.user.startswith("### Task:")


def script_turns(model, *steps):
    """`model.script` for the turns, while Open WebUI's tasks get the JSON that each asks for."""
    model.script(*steps)
    in_turn = model.respond

    def respond(request):
        if not is_task(request):
            return in_turn(request)
        key = next(key for key in TASK_ANSWERS if f'JSON format: {{ "{key}"' in request.user)
        return say(json.dumps({key: TASK_ANSWERS[key]}))

    model.respond = respond


def text_of(reply):
    messages = [item for item in reply["output"] if item["type"] == "message"]
    return "".join(part["text"] for message in messages for part in message["content"]).strip()


def test_a_chat_streams_in_one_session_and_its_title_and_tags_start_none(agent, model, page):
    assert "perdure" in [each["id"] for each in page.http.get("/api/models").json()["data"]]
    chat = Chat()
    script_turns(model, sh("echo $((6*7))"), echo_results)
    reply = page.ask(chat, "What are six sevens?")
    assert text_of(reply) == "42"
    assert reply["followUps"] == TASK_ANSWERS["follow_ups"]
    assert page.stored(chat)["meta"]["tags"] == ["sums"]
    until(lambda: page.stored(chat)["title"] == TASK_ANSWERS["title"])
    tasks = [request for request in model.requests if is_task(request)]
    assert [request.tools for request in tasks] == [[], [], []]
    assert {row.purpose: row.calls for row in agent.client.usage.report(by="purpose").rows} == {"chat": 2, "plain": 3}

    shown = threading.Event()
    shown_while_writing = []
    pieces = [part for _ in range(200) for part in (delta(content="tra"), lambda: shown.wait(0.2))]
    ending = [lambda: shown_while_writing.append(shown.is_set()), delta("stop"), "[DONE]"]
    script_turns(model, sh("sleep 1"), Raw([*pieces, *ending]))
    page.send(chat, "Sing.")
    for event in page.events():
        if '"tra' in json.dumps(event):
            shown.set()
    assert shown_while_writing == [True]
    assert text_of(page.reply(chat)) == "tra" * 200
    assert [session.turn_count for session in agent.client.sessions.list()] == [2]

    script_turns(model, refuse(400, "bad model"))
    assert "bad model" in json.dumps(page.ask(chat, "Again.")["error"])


def test_the_model_calls_a_built_in_tool_and_one_that_the_user_added(agent, model, page):
    tool = {"id": "tides", "name": "Tides", "content": TIDE_TOOL, "meta": {}}
    page.http.post("/api/v1/tools/create", json=tool).raise_for_status()
    tide = ClientCall(name="high_tide", arguments={"harbour": "Brest"})
    note = ClientCall(name="write_note", arguments={"title": "Sailing", "content": "Leave early."})

    def call_or_answer(request):
        if "High tide at Brest is at 06:40." in request.user:
            return say("At 06:40.")
        return say(f"I will look.\n{tide.written}\n{note.written}")

    script_turns(model, call_or_answer)
    chat = Chat(tool_ids=["tides"])
    assert text_of(page.ask(chat, "When is high tide at Brest? Note that we leave early.")).endswith("At 06:40.")
    assert "client_call" not in json.dumps(page.reply(chat))
    assert [each["title"] for each in page.http.get("/api/v1/notes/").json()] == ["Sailing"]
    system = next(request.system for request in model.requests if not is_task(request))
    assert "When the tide is next high." in system and "write_note" in system

    script_turns(model, say("Fair winds."))
    assert text_of(page.ask(chat, "Thanks.")) == "Fair winds."
    assert [session.turn_count for session in agent.client.sessions.list()] == [3]
