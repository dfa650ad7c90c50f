"""Open WebUI's requests for titles, tags and follow-ups, and the plain model call that answers them.

The requests are shaped as routers/tasks.py of Open WebUI 0.12.4 sends them. The prompts have the headings, tags and
opening words of those in its config.py and utils/context_compaction.py.
"""

import pytest

from perdure.api.messages import ChatCompletionRequest
from perdure.api.open_webui_tasks import is_task
from perdure.core.errors import UsageError
from tests.support.model import call, refuse, say

COMPLETIONS = "/v1/chat/completions"
CHAT = "### Chat History:\n<chat_history>\nUSER: Delete the logs.\nASSISTANT: Done.\n</chat_history>"
TITLE = f"### Task:\nGenerate a concise title.\n{CHAT}"
TAGS = f"### Task:\nGenerate 1-3 broad tags.\n\n{CHAT}"
FOLLOW_UPS = f"### Task:\nPredict 3-5 useful messages.\n{CHAT}"


def body(text, **more):
    return {"model": "perdure", "messages": [{"role": "user", "content": text}], "stream": False} | more


def test_each_gets_one_counted_call_with_no_tools_and_no_session(agent, model, serve):
    http = serve()
    model.script(say('{"title": "Logs"}'))
    for prompt in (TITLE, TAGS, FOLLOW_UPS):
        answer = http.post(COMPLETIONS, json=body(prompt, max_tokens=1000)).json()
        assert answer["choices"][0]["message"] == {"role": "assistant", "content": '{"title": "Logs"}'}
        assert answer["usage"]["total_tokens"] == 110
    assert [request.user for request in model.requests] == [TITLE, TAGS, FOLLOW_UPS]
    assert not any(request.tools for request in model.requests)
    assert [(row.purpose, row.calls) for row in agent.client.usage.report(by="purpose").rows] == [("plain", 3)]

    model.script(call("terminal", command="true"))
    assert http.post(COMPLETIONS, json=body(TITLE)).json()["choices"][0]["message"]["content"] == ""
    model.script(refuse(400, "bad model"))
    failed = http.post(COMPLETIONS, json=body(TITLE))
    assert failed.status_code == 502 and "bad model" in failed.json()["error"]["message"]
    assert agent.client.sessions.list(every_kind=True) == []


def test_a_request_that_names_a_session_is_always_a_turn(agent, serve):
    session = agent.client.sessions.open().id
    serve().post(COMPLETIONS, json=body(TITLE), headers={"x-perdure-session": session})
    assert agent.client.sessions.get(session).turn_count == 1


@pytest.mark.parametrize(
    ("request_body", "expected"),
    [
        (body(f"### Task:\nYou are an autocompletion system.\n{CHAT}\n<text>The</text>\n#### Output:\n"), True),
        (body("### Task:\nSummarize the conversation history that will be compacted."), True),
        (body("Your task is to reflect the speaker's likely facial expression."), True),
        (body("### Task:\nClear the logs."), False),
        (body(f"### Task:\nRespond to the user query using the provided context.\n<context>{CHAT}</context>"), False),
        (body(f"What does this prompt do?\n{TITLE}"), False),
        (body(TITLE, stream=True), False),
        (body(TITLE, tools=[{"type": "function", "function": {"name": "ask_user"}}]), False),
        ({"messages": body(TITLE)["messages"] * 2}, False),
    ],
)
def test_a_users_own_message_is_not_taken_for_a_task(request_body, expected):
    assert is_task(ChatCompletionRequest.model_validate(request_body)) is expected


def test_a_plain_call_goes_to_the_title_model_without_secrets(agent, model):
    agent.configure(search={"title_model": {"name": "cheap"}})
    agent.home.dotenv.write_text("SHOP_API_KEY=hunter2-hunter2-hunter2\n")
    done = agent.client.completions.plain("My key is hunter2-hunter2-hunter2.", instructions="Be terse.")
    assert (done.text, done.usage.prompt_tokens) == ("ok", 100)
    (request,) = model.requests
    assert (request["model"], request.system) == ("cheap", "Be terse.")
    assert "hunter2" not in request.user
    with pytest.raises(UsageError, match="empty"):
        agent.client.completions.plain(" ")


def test_at_the_days_budget_a_task_is_refused(agent, model, serve):
    http = serve()
    agent.configure(model={"price": {"input": 10_000, "output": 0}})
    assert agent.client.completions.plain("Hello").usage.cost == pytest.approx(1)
    agent.configure(budget={"day": 0.5})
    refused = http.post(COMPLETIONS, json=body(TITLE))
    agent.sql("DELETE FROM usage WHERE owner = %s", agent.owner)  # a budget covers the other tests' owners too
    assert refused.status_code == 502 and "budget.day" in refused.json()["error"]["message"]
    assert len(model.requests) == 1
