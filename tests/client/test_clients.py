"""What holds for every resource, and the types of events."""

import pytest

from perdure import Client
from perdure.client import Event, Turn
from perdure.client.connection import Connection
from perdure.client.events import (
    ApprovalDecision,
    ApprovalRequest,
    AssistantMessage,
    Notice,
    ToolCall,
    ToolResult,
    TurnStart,
    payload_of,
)
from perdure.core.errors import NotFoundError, PerdureError, UsageError
from tests.support.model import call, say


async def test_a_resource_is_awaited_through_the_async_client(agent):
    async with Client(agent.home.path, owner=agent.owner) as client:
        added = await client.memory.add("Likes tea")
        assert [fact.id for fact in await client.memory.list()] == [added.id]
        assert await client.acting_for(f"{agent.owner}-other").memory.list() == []


def test_refusals_are_perdures_own_errors(client):
    with pytest.raises(UsageError, match="text"):
        client.memory.add(" ")
    with pytest.raises(NotFoundError):
        client.jobs.get("no such job?")


def test_released_methods_still_give_plain_json(agent, client):
    turn = agent.run("hello")
    assert client.sessions() == client.get("/v1/sessions")
    assert client.session(turn.session)["messages"][0]["content"] == "hello"


async def test_an_answer_in_an_unknown_form_names_the_fix(monkeypatch):
    async def answer(*_, **__):
        return [{"id": "of another version"}]

    monkeypatch.setattr(Connection, "request", answer)
    async with Client(autostart=False) as client:
        with pytest.raises(PerdureError, match="perdure down && perdure up"):
            await client.jobs.list()


def test_a_turns_stored_events_have_types(agent, client, model):
    model.script(call("clarify", question="Which?", choices=["a", "b"]), say("done"))
    turn = agent.submit()
    client.approvals.answer(agent.approval()["id"], "b")
    payloads = [payload_of(event) for event in agent.events(turn)]
    kinds = [TurnStart, AssistantMessage, ToolCall, ApprovalRequest, ApprovalDecision, ToolResult, AssistantMessage]
    assert [type(payload) for payload in payloads] == [*kinds, Turn]
    _, _, started, request, decision, result, message, ended = payloads
    assert (started.name, result.call, result.ok) == ("clarify", started.call, True)
    assert (request.choices, decision.answer) == (["a", "b"], "b")
    assert (message.text, message.final, ended.reply) == ("done", True, "done")


def test_unknown_kinds_and_keys_of_events_are_ignored():
    assert payload_of(Event(1, "turn", "novel", {"text": "a"})) is None
    assert payload_of(Event(1, "turn", "notice", {"text": "a", "novel": 1})) == Notice("a")
