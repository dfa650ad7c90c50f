"""The gateway's inbox and outbox, and pairing. No platform is connected: the tests stand in for the gateway."""

from contextlib import aclosing

import pytest

from perdure import Client
from perdure.schemas.gateway import DeliveryProgress, Incoming, MessageOutcome


@pytest.fixture(autouse=True)
def telegram(agent):
    agent.configure(gateway={"telegram": {"owner": ["1"], "pairing": True}})


def message_from(account):
    return Incoming(chat=account, id=f"from-{account}", account=account, text="hello")


def answer_the_owner(client):
    """Take in a message, answer it, and return the answer from the outbox."""
    assert client.gateway.receive("telegram", message_from("1")).state == "stored"
    [waiting] = client.gateway.work().inbox
    opened = client.gateway.open_message(waiting.id)
    assert opened.message.text == "hello" and opened.session
    client.gateway.close_message(waiting.id, MessageOutcome(reply="Hello"))
    [outgoing] = client.gateway.work().outbox
    return outgoing


def test_a_message_is_stored_once_and_its_answer_is_delivered(client):
    outgoing = answer_the_owner(client)
    assert (outgoing.chat, outgoing.text, client.gateway.file(outgoing.id)) == ("1", "Hello", b"")
    assert client.gateway.receive("telegram", message_from("1")).state == "duplicate"
    assert client.gateway.advance(outgoing.id, DeliveryProgress(pieces_sent=1)).state == "pending"
    assert client.gateway.advance(outgoing.id, DeliveryProgress(state="sent")).pieces_sent == 1
    assert client.gateway.work().outbox == []


def test_a_refused_message_is_retried_and_dropped(client):
    outgoing = answer_the_owner(client)
    client.gateway.advance(outgoing.id, DeliveryProgress(state="failed", error="Blocked"))
    assert [(each.failed, each.last_error) for each in client.gateway.backlog()] == [(1, "Blocked")]
    assert client.gateway.retry(str(outgoing.id)[:8]).state == "failed"
    assert [message.state for message in client.gateway.undelivered()] == ["pending"]
    client.gateway.drop(str(outgoing.id))
    assert client.gateway.undelivered() == []


def test_a_platforms_cursor_is_kept(client):
    assert client.gateway.cursor("telegram") is None
    client.gateway.save_cursor("telegram", "41")
    assert client.gateway.cursor("telegram") == "41"


async def test_a_listener_is_woken_at_once(agent):
    async with Client(agent.home.path, owner=agent.owner) as client, aclosing(client.gateway.wake_ups()) as wake_ups:
        assert await anext(wake_ups, "the stream ended") is None


def test_a_stranger_is_paired_linked_and_shut_out(agent, client):
    assert client.gateway.receive("telegram", message_from("2")).state == "stranger"
    stranger, owner = client.pairing.list()
    assert (stranger.state, owner.role) == ("waiting", "owner")
    assert client.pairing.approve(stranger.code).role == "guest"
    code = client.pairing.link("telegram", "1").code
    assert client.pairing.link("telegram", "2", code).person == agent.owner
    assert not client.pairing.revoke("telegram", "2").still_allowed
