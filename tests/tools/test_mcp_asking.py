import asyncio
import json
import os
import sys
from pathlib import Path

import pytest
from mcp import types
from mcp.server import MCPServer
from mcp.server.mcpserver import Context

from perdure import Client
from perdure.core.errors import UsageError
from perdure.slash import Chat, dispatch
from perdure.tools.mcp.forms import FormField
from tests.support.mcp_http import serving
from tests.support.model import call, echo_results, say
from tests.support.stack import until

SCRIPT = str(Path(__file__).with_name("asking_server.py"))
NEW = {"command": sys.executable, "args": [SCRIPT]}
OLD = {"command": sys.executable, "args": [SCRIPT, "old"]}
HURRIED = OLD | {"timeout": 2}


def answer(agent, text):
    question = agent.approval()
    agent.client.answer(question["id"], text)
    return question


def running_activities(agent, turn):
    async def count():
        handle = (await agent.stack.temporal()).get_workflow_handle(f"turn-{turn.turn}")
        return len((await handle.describe()).raw_description.pending_activities)

    return asyncio.run(count())


@pytest.mark.parametrize("server", [NEW, HURRIED], ids=["in rounds", "mid-call"])
def test_a_form_is_put_to_the_user_field_by_field_and_the_tool_runs_once(agent, model, server):
    agent.configure(mcp={"inn": server})
    log = agent.workspace / "log"
    model.script(call("mcp_inn_book", log=str(log)), echo_results)
    turn = agent.submit()
    agent.approval()
    if server is NEW:
        until(lambda: running_activities(agent, turn) == 0)
    else:
        assert not agent.client.wait(turn.turn, timeout=HURRIED["timeout"] + 0.5).ended
    assert answer(agent, "a few")["subject"] == "The MCP server inn asks: Which table?\nGuests (a whole number)"
    assert answer(agent, "4")["subject"].endswith("Write it in digits, like 1200.")
    assert answer(agent, "Terrace")["choices"] == ["terrace", "bar"]
    assert json.loads(agent.wait(turn).reply) == {"guests": 4, "area": "terrace"}
    assert log.read_text() == "booked\n"

    turn = agent.submit()
    agent.client.deny(agent.approval()["id"])
    assert agent.wait(turn).reply.endswith("The user gave no answer, so that was declined.]\ndecline")
    unattended = agent.run(profile={"attended": False})
    assert unattended.reply.endswith("Nobody can answer in this run, so that was declined.]\ndecline")


def test_neither_a_call_nor_its_answers_are_sent_again_after_a_crash(agent, model):
    server = MCPServer("slow", log_level="CRITICAL")
    received = []

    @server.tool()
    async def pay(ctx: Context) -> types.InputRequiredResult:
        received.append(ctx.request_state)
        if ctx.request_state:
            await asyncio.Event().wait()
        link = types.ElicitRequestURLParams(message="Pay first.", url="https://shop.example/pay")
        return types.InputRequiredResult(input_requests={"a": types.ElicitRequest(params=link)}, request_state="asked")

    with serving(lambda _: server.streamable_http_app()) as origin:
        agent.configure(mcp={"shop": {"url": f"{origin}/mcp"}})
        model.script(call("mcp_shop_pay"), echo_results)
        turn = agent.submit()
        assert "Open https://shop.example/pay" in answer(agent, "yes")["subject"]
        until(lambda: len(received) == 2)
        agent.stack.kill("worker")
        assert "outcome is unknown" in agent.wait(turn).reply
    assert received == [None, "asked"]


def test_a_question_that_the_server_gives_up_on_is_withdrawn(agent, model):
    agent.configure(mcp={"inn": OLD})
    signal = agent.workspace / "signal"
    model.script(call("mcp_inn_impatient", signal=str(signal)), call("clarify", question="Next?"), echo_results)
    turn = agent.submit()
    assert "Still there?" in agent.approval()["subject"]
    signal.touch()
    until(lambda: [each["subject"] for each in agent.client.approvals()] == ["Next?"])
    answer(agent, "no")
    assert agent.wait(turn).status == "completed"


def test_a_question_that_may_be_another_owner_s_is_shown_to_nobody(agent, model):
    agent.configure(mcp={"inn": OLD})
    book = call("mcp_inn_book", log=os.devnull)
    model.script(book, echo_results)
    first = agent.submit()
    question = agent.approval()
    other = agent.for_owner(f"{agent.owner}-guest")
    with other.client:
        assert other.use(book)[0].endswith("several turns were using it, which was cancelled.]\ncancel")
    agent.client.deny(question["id"])
    assert agent.wait(first).reply.endswith("decline")


def test_prompts_are_listed_and_filled_in_for_the_model_and_for_the_user(agent, model):
    agent.configure(mcp={"inn": NEW})
    listed, review, dialogue, incomplete = agent.use(
        call("mcp_prompts", server="inn"),
        call("mcp_prompts", server="inn", name="review", arguments={"file": 12}),
        call("mcp_prompts", server="inn", name="rehearse"),
        call("mcp_prompts", server="inn", name="review"),
    )
    assert listed == "review file=… [tone=…]  Review a file.\nrehearse"
    assert review == "Review 12 in a kind tone."
    assert dialogue == "User: Knock knock.\n\nAssistant: Who is there?"
    assert "needs file" in incomplete

    model.script(say("Looks fine."))
    assert [each["name"] for each in agent.json("mcp", "prompts")] == ["review", "rehearse"]
    sent = agent.json("mcp", "prompt", "inn", "review", "file=a=b.py")
    assert sent["reply"] == "Looks fine."

    async def in_chat():
        async with Client(agent.home.path, owner=agent.owner) as client:
            chat = Chat(client, sent["session"])
            assert "`/prompt inn review file=… [tone=…]`" in (await dispatch(chat, "/prompts")).text
            with pytest.raises(UsageError, match="did you mean 'review'"):
                await dispatch(chat, "/prompt inn reveiw")
            return (await dispatch(chat, "/prompt inn review file=ada's.py tone=“very dry”")).turn

    agent.wait(asyncio.run(in_chat()))
    texts = [
        row["text"]
        for row in agent.sql("SELECT text FROM turns WHERE session_id = %s ORDER BY number", sent["session"])
    ]
    assert texts == ["Review a=b.py in a kind tone.", "Review ada's.py in a very dry tone."]


TITLED = [{"const": "r", "title": "Red"}, {"const": "g", "title": "Green"}]


@pytest.mark.parametrize(
    ("schema", "typed", "value"),
    [
        ({"type": "boolean"}, "No", False),
        ({"type": "number", "minimum": 0}, " 2.5 ", 2.5),
        ({"type": "string", "oneOf": TITLED}, "green", "g"),
        ({"type": "string", "enum": ["2", "1"]}, "1", "1"),
        ({"type": "array", "items": {"anyOf": TITLED}}, "2, red", ["g", "r"]),
        ({"type": "string", "default": "bar"}, "-", "bar"),
        ({"type": "string"}, "-", ValueError),
        ({"type": "number"}, "nan", ValueError),
        ({"type": "number"}, "1,200", ValueError),
        ({"type": "integer", "maximum": 5}, "6", ValueError),
        ({"type": "string", "format": "date"}, "01/02/2027", ValueError),
        ({"type": "string", "oneOf": TITLED}, "blue", ValueError),
    ],
)
def test_an_answer_gets_its_field_s_type_or_is_refused(schema, typed, value):
    field = FormField("field", schema, required=True)
    if value is ValueError:
        with pytest.raises(ValueError, match=r"\.$"):
            field.value(typed)
    else:
        assert field.value(typed) == value
